/* Goes on in one way: `steady MODE [KIB]`. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "target.h"

static void *volatile last;

FRAME void leak(size_t bytes) { last = memset(malloc(bytes), 1, bytes); }

/* One buffer is nearly always in use, but never for long. */
FRAME void replace_buffer(void) {
    static void *buffer;
    free(buffer);
    last = buffer = malloc(8 << 20);
}

FRAME void append(size_t bytes) {
    static char *buffer;
    static size_t size;
    last = buffer = realloc(buffer, size += bytes);
    memset(buffer + size - bytes, 1, bytes);
}

FRAME void fill_cache(void) { last = malloc(64 << 20); }

static void *outlive(void *unused) {
    sleep(2);
    return unused;
}

int main(int count, char **arguments) {
    size_t bytes = count > 2 ? atol(arguments[2]) << 10 : 0;
    char *reserved = mmap(NULL, 1 << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    say_ready();
    await_cue();
    while (!strcmp(arguments[1], "busy"))
        free(last = malloc(100));
    if (!strcmp(arguments[1], "orphan")) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, outlive, NULL) == 0);
        pthread_exit(NULL);
    }
    if (!strcmp(arguments[1], "many")) {
        for (int block = 0; block < 300000; block++) {
            last = malloc(16);
            if (block % 2000 == 0)
                usleep(1000);
        }
        return 0;
    }
    if (!strcmp(arguments[1], "leak"))
        fill_cache();
    /* Each round is due at a fixed time, so that the rates do not depend on the machine. */
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (int round = 0; round < 1000; round++) {
        if (!strcmp(arguments[1], "hidden")) {
            memset(reserved + round * bytes, 1, bytes);
        } else {
            leak(bytes);
            append(bytes / 2);
            replace_buffer();
        }
        due.tv_sec += (due.tv_nsec += 10000000) / 1000000000;
        due.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
}
