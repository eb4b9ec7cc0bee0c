/* Takes argv[1] as the name of its process. Tests rename `rename_me` in the symbol table. */
#include "target.h"
#include <sys/prctl.h>

FRAME void rename_me(void) { BURN(SLICE); }

int main(int argc, char **argv) {
    CHECK(argc == 2 && prctl(PR_SET_NAME, argv[1]) == 0);
    say_ready();
    for (;;)
        rename_me();
}
