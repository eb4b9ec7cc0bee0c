/* Replaces blocks of many sizes and does nothing else, for the given number of seconds. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    static void *blocks[4096];
    puts("ready");
    fflush(stdout);
    double start = now(), rounds = 0;
    for (; now() < start + atof(arguments[1]); rounds++)
        for (int index = 0; index < 4096; index++) {
            free(blocks[index]);
            blocks[index] = malloc(16 + rand() % 1000);
        }
    printf("%g\n", (now() - start) / rounds);
}
