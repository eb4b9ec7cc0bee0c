/* Burns a second of CPU, then a second in a forked child, which then becomes argv[1...]. */
#include <sys/wait.h>

#include "target.h"

FRAME void before_fork(void) { BURN_MS(1000); }
FRAME void in_child(void) { BURN_MS(1000); }

int main(int argc, char **argv) {
    CHECK(argc > 1);
    before_fork();
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        in_child();
        CHECK(execv(argv[1], argv + 1) == 0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return status != 0;
}
