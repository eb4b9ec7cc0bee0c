/* Forbids tracing, as ssh-agent does, and then burns. With an argument it first burns in the open. */
#include "../target.h"
#include <sys/prctl.h>

FRAME void open_work(void) { BURN_MS(300); }
FRAME void secret_work(double milliseconds) { BURN_MS(milliseconds); }

int main(int argc, char **argv) {
    (void)argv;
    if (argc > 1)
        open_work();
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    say_ready();
    secret_work(argc > 1 ? 300 : 1e9);
    return 0;
}
