// A linker that folds identical code leaves one copy of the four `sum_` functions. Each has one caller.
#include "target.h"

FRAME void sum_orders() { BURN(SLICE); }
FRAME void sum_refunds() { BURN(SLICE); }
FRAME void sum_taxes() { BURN(SLICE); }
static FRAME void sum_fees() { BURN(SLICE); }

void (*volatile chosen)() = sum_taxes;

FRAME void bill() { sum_orders(); asm volatile("nop"); }
FRAME void repay() { sum_refunds(); asm volatile("nop; nop"); }
FRAME void charge() { sum_fees(); asm volatile("nop; nop; nop"); }
FRAME void by_pointer() { chosen(); }

int main() {
    say_ready();
    for (;;)
        bill(), repay(), charge(), by_pointer();
}
