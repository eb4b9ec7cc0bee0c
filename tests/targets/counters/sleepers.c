/* Many threads that do nothing but sleep for long, so that a sample taken as one leaves its CPU
   cannot wait for it to come back. */
#include <pthread.h>

#include "../target.h"
#include "system_call.h"

FRAME void *doze(void *number) {
    struct timespec nap = {0, 250000000 + 100000 * (long)number};
    for (;;)
        system_call(SYS_nanosleep, (long)&nap, 0, 0);
}

int main(void) {
    pthread_t thread;
    for (long number = 0; number < 500; number++)
        CHECK(!pthread_create(&thread, NULL, doze, (void *)number));
    say_ready();
    return pause();
}
