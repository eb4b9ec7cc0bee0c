/* Reads a clock that the vDSO serves without a system call on any clock source. */
#include "target.h"

FRAME void read_clock(void) {
    struct timespec now;
    for (int i = 0; i < 10000; i++)
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

int main(void) {
    say_ready();
    for (;;)
        read_clock();
}
