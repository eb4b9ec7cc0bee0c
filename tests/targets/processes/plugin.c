/* A library that burns in the function that -DWORK names. -DPADDING sets that function's frame
   size, so that one build's unwind rules are wrong for another's code at the same address. */
#include "target.h"

FRAME void WORK(double milliseconds) {
    char padding[PADDING];
    __asm__ volatile("" : : "r"(padding) : "memory");
    BURN_MS(milliseconds);
}

void plugin_entry(double milliseconds) { WORK(milliseconds); }
