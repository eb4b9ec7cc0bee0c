/* Two threads on one CPU that wake each other through pipes, below 40 frames.
 *
 *   switches COUNTER_FILE
 *
 * The file holds a 64-bit count of round trips, of two switches each.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static int there[2], back[2];
static volatile long *round_trips;

__attribute__((noipa)) static long level_of(int left, int is_first) {
    char byte = 0;
    if (left > 1) return level_of(left - 1, is_first) + *(volatile char *)&byte;
    while (!is_first && read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {}
    while (is_first && write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1) ++*round_trips;
    return 1;
}

static void *answer(void *unused) { return (char *)unused + level_of(40, 0); }

int main(int count, char **arguments) {
    if (count != 2 || pipe(there) != 0 || pipe(back) != 0) return 2;
    round_trips = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED, open(arguments[1], O_RDWR), 0);
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    pthread_create(&(pthread_t){0}, NULL, answer, NULL);
    puts("ready");
    fflush(stdout);
    return level_of(40, 1);
}
