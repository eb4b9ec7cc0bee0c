/* Works for some microseconds after each of many brief sleeps, and then as long without a break. Prints the
   milliseconds of CPU time of both. A child keeps the CPU from going idle, and only runs when it would. */
#include "../target.h"

#include <sched.h>
#include <signal.h>

FRAME void between_sleeps(void) {
    for (int round = 0; round < 12000; round++) {
        BURN(SLICE / 25);
        usleep(20 + rand() % 200);
    }
}

FRAME void without_a_break(double milliseconds) {
    BURN_MS(milliseconds);
}

int main(void) {
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        CHECK(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) == 0);
        for (;;) {}
    }
    double start = thread_cpu_ms();
    between_sleeps();
    double middle = thread_cpu_ms();
    without_a_break(middle - start);
    printf("between_sleeps %f\nwithout_a_break %f\n", middle - start, thread_cpu_ms() - middle);
    kill(child, SIGKILL);
}
