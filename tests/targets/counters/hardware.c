/* Pairs of functions that differ in one thing that a hardware counter sees. */
#include <stdint.h>
#include <stdlib.h>

#define SLOTS (1 << 25)
#define VALUES (1 << 20)

static uint32_t next[SLOTS];
static unsigned char shuffled[VALUES], sorted[VALUES];
static volatile uint64_t sink;

__attribute__((noipa)) void pointer_chase(void) {
    uint32_t slot = 0;
    for (long step = 0; step < 20000000; step++) slot = next[slot];
    sink = slot;
}

__attribute__((noipa)) void arithmetic(void) {
    uint64_t a = 1, b = 2, c = 3;
    for (long step = 0; step < 600000000; step++) {
        a += step, b ^= step, c -= step;
        __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c));
    }
    sink = a + b + c;
}

/* The volatile store keeps the branch from becoming a conditional move. */
static inline __attribute__((always_inline)) void branch_on(const unsigned char *values) {
    for (int round = 0; round < 200; round++)
        for (int index = 0; index < VALUES; index++)
            if (values[index] < 128) sink = index;
}

__attribute__((noipa)) void random_branch(void) { branch_on(shuffled); }
__attribute__((noipa)) void sorted_branch(void) { branch_on(sorted); }

int main(void) {
    /* A linear congruence with these constants visits every slot before it repeats. */
    for (uint32_t slot = 0; slot < SLOTS; slot++) next[slot] = (slot * 1664525u + 1013904223u) % SLOTS;
    for (int index = 0; index < VALUES; index++) {
        shuffled[index] = random();
        sorted[index] = index / (VALUES / 256);
    }
    pointer_chase();
    arithmetic();
    random_branch();
    sorted_branch();
}
