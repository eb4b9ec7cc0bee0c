/* The main thread computes for 30% of the time, sleeps for 50%, and waits on a lock for 20%.
 *
 * All phases end at fixed times, so the shares hold however busy the machine is. An argument gives the
 * milliseconds of one round. Longer ones suit an emulator, where each wake-up costs milliseconds.
 */
#include "../target.h"

#include <pthread.h>
#include <time.h>

#define MS 1000000L

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long origin, cycle;

static long elapsed(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec - origin;
}

static int sleep_until(long time) {
    struct timespec until = {(origin + time) / 1000000000L, (origin + time) % 1000000000L};
    return clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

__attribute__((noipa)) int compute(long start) {
    while (elapsed() < start + cycle * 3 / 10) {}
    return 0;
}

__attribute__((noipa)) int take_a_nap(long start) { return sleep_until(start + cycle * 8 / 10) + 1; }

__attribute__((noipa)) int wait_for_lock(void) { return pthread_mutex_lock(&lock) + pthread_mutex_unlock(&lock); }

static void *hold_lock(void *unused) {
    pthread_setname_np(pthread_self(), "holder");
    for (long start = 0;; start += cycle) {
        sleep_until(start + cycle / 2);
        pthread_mutex_lock(&lock);
        sleep_until(start + cycle);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

int main(int count, char **arguments) {
    pthread_t holder;
    cycle = (count > 1 ? atol(arguments[1]) : 200) * MS;
    origin = elapsed();
    pthread_create(&holder, NULL, hold_lock, NULL);
    say_ready();
    for (long start = 0;; start += cycle) {
        compute(start);
        take_a_nap(start);
        wait_for_lock();
    }
}
