/* Works for some microseconds after each of many brief sleeps, and then as much without a break. Prints the
   milliseconds of both. A child keeps the CPU from going idle, and only runs when it would. */
#include "../target.h"

#include <sched.h>
#include <signal.h>

/* The thread's own clock would add each wake-up, for part of which another thread is on the CPU. */
static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

FRAME void between_sleeps(void) { BURN(SLICE / 10); }

FRAME void without_a_break(void) { BURN(SLICE / 10 + 1); }

static double timed(void (*work)(void)) {
    double start = now_ms();
    work();
    return now_ms() - start;
}

int main(void) {
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        CHECK(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) == 0);
        for (;;) {}
    }
    double broken = 0, unbroken = 0;
    for (int round = 0; round < 12000; round++) {
        usleep(20 + rand() % 200);
        broken += timed(between_sleeps);
    }
    for (int round = 0; round < 12000; round++) unbroken += timed(without_a_break);
    printf("between_sleeps %f\nwithout_a_break %f\n", broken, unbroken);
    kill(child, SIGKILL);
}
