/* herd THREADS MILLISECONDS: the threads pass a barrier and sleep once, one in fifty of them in `rare_wait`.
   Prints the microseconds that they spent in each function. */
#include "../target.h"

#include <pthread.h>

static pthread_barrier_t barrier;
static long sleep_us, spent[2];

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

#define WAY(name, index)                                             \
    FRAME void name(void) {                                          \
        long start = microseconds();                                 \
        usleep(sleep_us);                                            \
        __sync_fetch_and_add(spent + index, microseconds() - start); \
    }
WAY(rare_wait, 0)
WAY(common_wait, 1)

static void *work(void *number) {
    pthread_barrier_wait(&barrier);
    ((long)number % 50 == 49 ? rare_wait : common_wait)();
    return NULL;
}

int main(int argc, char **argv) {
    long count = atol(argv[1]);
    sleep_us = 1000 * atol(argv[2]);
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 65536);
    pthread_barrier_init(&barrier, NULL, count);
    for (long index = 0; index < count; index++) CHECK(pthread_create(threads + index, &small, work, (void *)index) == 0);
    for (long index = 0; index < count; index++) pthread_join(threads[index], NULL);
    printf("rare_wait %ld\ncommon_wait %ld\n", spent[0], spent[1]);
}
