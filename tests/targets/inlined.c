/* Symbols alone give main;outer;inner. Only DWARF shows the inlined frame between the last two. */
#include "target.h"

static FRAME void inner(void) { BURN(SLICE); }

static inline __attribute__((always_inline)) void inlined_middle(void) { inner(); }

static FRAME void outer(void) { inlined_middle(); }

int main(void) {
    say_ready();
    for (;;)
        outer();
}
