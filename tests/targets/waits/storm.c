/* Waits a great many times for another thread, in four ways, and prints the microseconds of each.
 *
 * All four wait in the same system call at the same depth, so only a walk can tell them apart.
 */
#include "../target.h"

#include <pthread.h>
#include <time.h>

static int requests[2], replies[2];

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

static void *serve(void *unused) {
    pthread_setname_np(pthread_self(), "server");
    for (int delay; read(requests[0], &delay, sizeof delay) > 0;) {
        for (long end = microseconds() + delay; microseconds() < end;) {}
        if (write(replies[1], "", 1) != 1) break;
    }
    return unused;
}

#define WAY(name, times, delay)                                                 \
    __attribute__((noipa)) long name(void) {                                    \
        long start = microseconds();                                            \
        for (int time = 0; time < times; time++)                                \
            if (write(requests[1], &(int){delay}, sizeof(int)) < 0 || read(replies[0], &(char){0}, 1) != 1) exit(1); \
        return microseconds() - start;                                          \
    }
WAY(tiny_waits, 6000, 0)
WAY(short_waits, 1500, 40)
WAY(medium_waits, 150, 400)
WAY(one_long_wait, 1, 60000)

int main(void) {
    long spent[4] = {0};
    if (pipe(requests) != 0 || pipe(replies) != 0) return 1;
    /* On one CPU each request is sure to switch threads. */
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    pthread_create(&(pthread_t){0}, NULL, serve, NULL);
    for (int round = 0; round < 20; round++) {
        spent[0] += tiny_waits();
        spent[1] += short_waits();
        spent[2] += medium_waits();
        spent[3] += one_long_wait();
    }
    printf("tiny_waits %ld\nshort_waits %ld\nmedium_waits %ld\none_long_wait %ld\n", spent[0], spent[1], spent[2], spent[3]);
}
