/* Spins on the clock below DEPTH frames, and adds up the time that it did not get.
 *
 *   gaps COUNTER_FILE DEPTH      or, as a library, watch_clock(COUNTER_FILE)
 *
 * The file holds two 64-bit counts of nanoseconds: all the time so far, and the part of it that
 * passed in jumps too long for one turn of the loop. Another process reads them at any moment.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#define LONGEST_TURN_NS 1000
#define FRAME __attribute__((noipa))

static long nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

FRAME int watch_clock(const char *path) {
    volatile long *counts = mmap(NULL, 16, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
    if (counts == MAP_FAILED) return 1;
    puts("ready");
    fflush(stdout);
    for (long before = nanoseconds(), after;; before = after) {
        after = nanoseconds();
        counts[0] += after - before;
        if (after - before > LONGEST_TURN_NS) counts[1] += after - before;
    }
}

/* Each frame has its own code and size, so that a profiler gains nothing from repetition. */
typedef int Level(const char *, int);
static Level *const levels[512];

#define LEVEL(n)                                                                \
    FRAME static int level_##n(const char *path, int left) {                    \
        volatile char room[48 + n % 96];                                        \
        room[0] = 0;                                                            \
        return (left > 1 ? levels[left % 512](path, left - 1) : watch_clock(path)) + room[0]; \
    }
#define POINTER(n) level_##n,
#define TIMES_8(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7)
#define TIMES_64(F, n) \
    TIMES_8(F, n##0) TIMES_8(F, n##1) TIMES_8(F, n##2) TIMES_8(F, n##3) \
    TIMES_8(F, n##4) TIMES_8(F, n##5) TIMES_8(F, n##6) TIMES_8(F, n##7)
#define TIMES_512(F) \
    TIMES_64(F, 1) TIMES_64(F, 2) TIMES_64(F, 3) TIMES_64(F, 4) \
    TIMES_64(F, 5) TIMES_64(F, 6) TIMES_64(F, 7) TIMES_64(F, 8)

TIMES_512(LEVEL)
static Level *const levels[512] = {TIMES_512(POINTER)};

int main(int count, char **arguments) { return count == 3 ? levels[0](arguments[1], atoi(arguments[2])) : 2; }
