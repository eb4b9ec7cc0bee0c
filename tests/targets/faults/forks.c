/* After the cue, starts argv[1] brief children, eight at a time. Then it says how many ms of CPU
   they and it used, and waits for a second cue. */
#include "target.h"
#include <sys/resource.h>
#include <sys/wait.h>

FRAME void child_work(void) { BURN(SLICE / 20); }

int main(int argc, char **argv) {
    say_ready();
    await_cue();
    for (int started = 0; started < atoi(argv[1]); started++) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            child_work();
            _exit(0);
        }
        if (started >= 7)
            wait(NULL);
    }
    while (wait(NULL) > 0) {
    }
    struct rusage used;
    CHECK(getrusage(RUSAGE_CHILDREN, &used) == 0);
    double seconds = used.ru_utime.tv_sec + used.ru_stime.tv_sec;
    double microseconds = used.ru_utime.tv_usec + used.ru_stime.tv_usec;
    printf("used %.0f\n", thread_cpu_ms() + seconds * 1e3 + microseconds / 1e3);
    fflush(stdout);
    await_cue();
    return 0;
}
