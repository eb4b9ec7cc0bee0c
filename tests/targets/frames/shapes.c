/* main;outer;middle;work, where SHAPE says what the frames of `outer` and `middle` hold. */
#include "target.h"
#include <alloca.h>

#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#define ALLOCA KEEP(alloca(size))
#define REALIGNED                                   \
    char aligned[512] __attribute__((aligned(512))); \
    KEEP(aligned)
/* Both at once make GCC find the caller's frame through a pointer saved in this one, which the
   unwind data can only state as an expression. */
#define REALIGNED_ALLOCA \
    REALIGNED;           \
    ALLOCA
#define BYTES(count)   \
    char bytes[count]; \
    KEEP(bytes)

FRAME void work(void) { BURN(SLICE); }

FRAME void middle(unsigned size) {
    SHAPE;
    work();
}

FRAME void outer(unsigned size) {
    SHAPE;
    middle(size);
}

int main(void) {
    say_ready();
    for (unsigned round = 0;; round++)
        outer(16 + round * 208 % 9000);
}
