/* GCC specializes `scaled` for its constant argument and calls the copy `scaled.constprop.0`. */
#include "target.h"

static __attribute__((noinline)) void scaled(unsigned long factor, unsigned long rounds) {
    BURN(factor * rounds);
}

int main(int argc, char **argv) {
    say_ready();
    for (;;)
        scaled(3, argc * SLICE);
}
