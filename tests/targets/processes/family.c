/* Four processes that burn 250 ms each after the cue, none of which calls exec: the parent, a
   child from before the cue, a child from after it, and the latter's child. */
#include "target.h"
#include <sys/wait.h>

FRAME void parent_work(void) { BURN_MS(250); }
FRAME void elder_work(void) { BURN_MS(250); }
FRAME void younger_work(void) { BURN_MS(250); }
FRAME void grandchild_work(void) { BURN_MS(250); }

int main(void) {
    int release[2];
    char byte = 0;
    CHECK(pipe(release) == 0);
    if (fork() == 0) {
        close(release[1]);
        CHECK(read(release[0], &byte, 1) == 1);
        elder_work();
        return 0;
    }
    say_ready();
    await_cue();
    CHECK(write(release[1], &byte, 1) == 1);
    if (fork() != 0)
        parent_work();
    else if (fork() != 0)
        younger_work();
    else
        grandchild_work();
    while (wait(NULL) > 0) {
    }
    return 0;
}
