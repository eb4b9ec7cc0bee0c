/* Works and sleeps for argv[1] ms of CPU after each cue, and then says what was done to it. */
#include "target.h"
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>

extern const char __executable_start[], etext[];
static volatile sig_atomic_t signals;

static void count(int number) { signals++; }

static unsigned long code_checksum(void) {
    unsigned long sum = 0;
    for (const volatile char *byte = __executable_start; byte < etext; byte++)
        sum = sum * 31 + *byte;
    return sum;
}

FRAME void work(void) { BURN(4 * SLICE); }

int main(int argc, char **argv) {
    for (int number = 1; number <= SIGRTMAX; number++)
        if (number != SIGALRM)
            sigaction(number, &(struct sigaction){.sa_handler = count}, NULL);
    unsigned long checksum = code_checksum();
    int nothing = epoll_create1(0);
    say_ready();
    for (int round = 1;; round++) {
        /* Any stop, even a debugger's, makes epoll_wait fail with EINTR. */
        int interruptions = 0;
        struct epoll_event event;
        await_cue();
        for (double end = thread_cpu_ms() + atof(argv[1]); thread_cpu_ms() < end; work())
            interruptions += epoll_wait(nothing, &event, 1, 5) < 0;
        printf("round %d: %d signals, %d interruptions, code %s\n", round, signals, interruptions,
               code_checksum() == checksum ? "intact" : "changed");
        fflush(stdout);
    }
}
