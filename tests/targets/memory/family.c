/* A parent and its children, each of which allocates a known amount. A child waits for its probes. */
#include <sys/wait.h>

#include "target.h"

#define MIB (1ul << 20)

static void *volatile last;

FRAME void before_fork(void) { last = malloc(16 * MIB); }
FRAME void in_child(void) { last = malloc(8 * MIB); }
FRAME void before_exec(void) { last = malloc(4 * MIB); }
FRAME void after_exec(void) { last = malloc(2 * MIB); }
FRAME void in_brief_child(void) { last = malloc(MIB); }

static void tell_and_wait(const char *line) {
    say(line);
    await_cue();
}

int main(int count, char **arguments) {
    if (count > 1) {
        after_exec();
        say("done");
        pause();
    }
    say_ready();
    await_cue();
    before_fork();
    if (fork() == 0) {
        tell_and_wait("first child");
        in_brief_child();
        _exit(0);
    }
    wait(NULL);
    if (fork() == 0) {
        tell_and_wait("second child");
        /* It frees only its own copy. */
        free(last);
        in_child();
        if (fork() == 0) {
            tell_and_wait("third child");
            before_exec();
            execl("/proc/self/exe", arguments[0], "again", NULL);
        }
    }
    pause();
}
