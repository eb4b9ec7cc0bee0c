// Direct and mutual recursion, and one function under two callers, with a fixed amount of work.
#include <stdlib.h>

#define APART __attribute__((noipa))

static volatile unsigned long sink;

APART void spin(int turns) {
    for (int turn = 0; turn < turns; turn++) sink += turn;
}

APART int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

void pong(int depth);

APART void ping(int depth) {
    spin(1000);
    if (depth > 0) pong(depth - 1);
}

APART void pong(int depth) {
    spin(2000);
    if (depth > 0) ping(depth - 1);
}

APART void quick(void) { spin(10000); }
APART void slow(void) { spin(90000); }

// It calls one or the other, which caller edges alone cannot show.
APART void relay(void (*work)(void)) { work(); }
APART void first(void) { relay(quick); }
APART void second(void) { relay(slow); }

int main(void) {
    sink = fibonacci(15);
    ping(9);
    first();
    second();
    sink = atoi("12");
    return 0;
}
