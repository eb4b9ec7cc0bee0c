/* worker MS [PROGRAM ARGUMENT...]: burns in the function that -DWORK names, then becomes PROGRAM.
   Builds differ in that name alone, so the same address means different things in each. */
#include "target.h"

FRAME void WORK(double milliseconds) { BURN_MS(milliseconds); }

int main(int argc, char **argv) {
    say_ready();
    WORK(atof(argv[1]));
    if (argc > 2)
        CHECK(execv(argv[2], argv + 2) == 0);
    return 0;
}
