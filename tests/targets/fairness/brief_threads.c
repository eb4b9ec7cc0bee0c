/* Starts 30,000 threads, a hundred at a time, each of which sleeps for a moment and ends. */
#include "../target.h"

#include <pthread.h>

static void *nap(void *unused) {
    usleep(200);
    return unused;
}

int main(void) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 65536);
    for (int batch = 0; batch < 300; batch++) {
        pthread_t threads[100];
        for (int index = 0; index < 100; index++) CHECK(pthread_create(threads + index, &small, nap, NULL) == 0);
        for (int index = 0; index < 100; index++) pthread_join(threads[index], NULL);
    }
}
