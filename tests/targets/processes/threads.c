/* threads MODE, where the mode is one of the names in `main`. All but `orphaned` wait for a cue. */
#include "target.h"
#include <pthread.h>
#include <string.h>

static pthread_barrier_t start;

FRAME void *early_work(void *milliseconds) {
    pthread_barrier_wait(&start);
    BURN_MS((long)milliseconds);
    return NULL;
}

FRAME void *late_work(void *milliseconds) {
    BURN_MS((long)milliseconds);
    return NULL;
}

FRAME void *orphan_work(void *main_thread) {
    CHECK(pthread_join((pthread_t)main_thread, NULL) == 0);
    say_ready();
    for (;;)
        BURN(SLICE);
}

static pthread_t spawn(void *(*work)(void *), long argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 17);
    CHECK(pthread_create(&thread, &attributes, work, (void *)argument) == 0);
    return thread;
}

/* The threads exist before the profiler attaches, and work only after the cue. */
static void run_early(int count, long milliseconds) {
    pthread_t threads[count];
    pthread_barrier_init(&start, NULL, count + 1);
    for (int i = 0; i < count; i++) {
        char name[32];
        threads[i] = spawn(early_work, milliseconds);
        snprintf(name, sizeof name, "early-%d-th", i);
        pthread_setname_np(threads[i], name);
    }
    say_ready();
    await_cue();
    pthread_barrier_wait(&start);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void run_brief(void) {
    say_ready();
    await_cue();
    for (int i = 0; i < 600; i++)
        pthread_join(spawn(late_work, 1), NULL);
}

int main(int argc, char **argv) {
    if (strcmp(argv[1], "few") == 0)
        run_early(4, 250);
    else if (strcmp(argv[1], "many") == 0)
        run_early(2000, 1);
    else if (strcmp(argv[1], "brief") == 0)
        run_brief();
    else if (strcmp(argv[1], "orphaned") == 0) {
        spawn(orphan_work, (long)pthread_self());
        pthread_exit(NULL);
    } else
        return 2;
    return 0;
}
