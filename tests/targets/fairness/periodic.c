/* periodic HZ: for ever, each tick of the monotonic clock spends its first 20% in `first_phase` and the
   rest in `second_phase`. */
#include "../target.h"

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

FRAME void first_phase(double end) {
    while (now_s() < end) {}
}

FRAME void second_phase(double end) {
    while (now_s() < end) {}
}

int main(int argc, char **argv) {
    double period = 1 / atof(argv[1]);
    say_ready();
    for (;;) {
        double start = (long)(now_s() / period) * period;
        first_phase(start + 0.2 * period);
        second_phase(start + period);
    }
}
