/* Allocates known amounts in each way that there is. With an argument, it first waits for its cue. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>

#include "target.h"

#define MIB (1ul << 20)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

/* Keeps the compiler from leaving an allocation out. */
static void *volatile last;
static void *handed_over[2048];

FRAME void keep_small(void) {
    for (int count = 0; count < 8 * 1024; count++)
        last = malloc(1024);
}

FRAME void churn(void) {
    for (int count = 0; count < 50 * 128; count++)
        free(last = malloc(64 * 1024));
}

FRAME void keep_zeroed(void) {
    for (int count = 0; count < 1024; count++)
        last = calloc(64, 64);
}

FRAME void keep_aligned(void) {
    for (int count = 0; count < 512; count++) {
        void *block;
        CHECK(posix_memalign(&block, 64, 8192) == 0);
        last = block;
        last = aligned_alloc(4096, 4096);
    }
}

/* A resize that fails leaves the block as it was. */
FRAME void grow(void) {
    static volatile size_t too_much = SIZE_MAX / 4;
    void *block = NULL;
    for (size_t size = MIB; size <= 10 * MIB; size += MIB)
        CHECK(last = block = realloc(block, size));
    CHECK(!realloc(block, too_much));
}

/* The allocator maps a block of this size by itself. */
FRAME void keep_large(void) { last = malloc(40 * MIB); }

FRAME void map_and_trim(void) {
    char *start = mmap(NULL, 32 * MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    CHECK(munmap(start + 8 * MIB, 6 * MIB) == 0);
    CHECK(mmap(start, 2 * MIB, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0) == start);
}

FRAME void remap(void) {
    void *start = mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
    CHECK(mremap(start, 4 * MIB, 12 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
}

FRAME void take_no_memory(void) {
    CHECK(mmap(NULL, 64 * MIB, PROT_NONE, ANONYMOUS, -1, 0) != MAP_FAILED);
    void *file = mmap(NULL, 16 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0);
    CHECK(mremap(file, 16 * MIB, 32 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
}

FRAME void *spike(void *unused) {
    for (int index = 0; index < 2048; index++)
        handed_over[index] = malloc(32 * 1024);
    return unused;
}

int main(int count, char **arguments) {
    if (count > 1) {
        say_ready();
        await_cue();
    }
    keep_small();
    churn();
    keep_zeroed();
    keep_aligned();
    grow();
    keep_large();
    map_and_trim();
    remap();
    take_no_memory();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, spike, NULL) == 0 && pthread_join(thread, NULL) == 0);
    for (int index = 0; index < 2048; index++)
        free(handed_over[index]);
}
