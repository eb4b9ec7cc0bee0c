/* Makes 60,000 page faults in one function and 20,000 in another, and none while it computes.
 *
 *   faults            on the main thread
 *   faults thread     on a new thread, after a line of input
 */
#include "../target.h"

#include <pthread.h>
#include <sys/mman.h>

#define ROUNDS 20
#define PAGE 4096

static inline __attribute__((always_inline)) void touch(long pages) {
    volatile char *memory = mmap(NULL, pages * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * PAGE, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) memory[page * PAGE] = 1;
    munmap((void *)memory, pages * PAGE);
}

__attribute__((noipa)) void many_faults(void) { touch(60000 / ROUNDS); }
__attribute__((noipa)) void few_faults(void) { touch(20000 / ROUNDS); }
__attribute__((noipa)) void no_faults(void) {
    for (volatile long turn = 0; turn < 10000000; turn++) {}
}

static void *work(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        many_faults();
        few_faults();
        no_faults();
    }
    return unused;
}

int main(int count, char **arguments) {
    (void)arguments;
    if (count == 1) return work(NULL) != NULL;
    pthread_t thread;
    say_ready();
    getchar();
    pthread_create(&thread, NULL, work, NULL);
    return pthread_join(thread, NULL);
}
