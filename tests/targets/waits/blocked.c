/* THREADS threads that block for ever on a pipe, and the main thread, which blocks on its input. */
#include "../target.h"

#include <pthread.h>
#include <stdatomic.h>

static int pipe_ends[2];
static atomic_int started;

__attribute__((noipa)) long wait_for_data(void) {
    char byte;
    started++;
    return read(pipe_ends[0], &byte, 1) + 1;
}

__attribute__((noipa)) void *reader(void *unused) { return (char *)unused + wait_for_data(); }

__attribute__((noipa)) int wait_for_input(void) { return getchar() + 1; }

int main(int count, char **arguments) {
    int threads = count > 1 ? atoi(arguments[1]) : 1;
    if (pipe(pipe_ends) != 0) return 1;
    for (int index = 0; index < threads; index++) pthread_create(&(pthread_t){0}, NULL, reader, NULL);
    while (started < threads) sched_yield();
    say_ready();
    return wait_for_input() < 0;
}
