/* Runs 3000 threads that each live for much less than a tick, and says how many ms of CPU it used. */
#include "target.h"
#include <pthread.h>

FRAME void *thread_work(void *unused) {
    BURN(SLICE / 10);
    return NULL;
}

int main(void) {
    for (int started = 0; started < 3000; started++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, thread_work, NULL) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }
    printf("used %.0f\n", clock() * 1e3 / CLOCKS_PER_SEC);
    return 0;
}
