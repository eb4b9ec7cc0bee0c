/* Spends 50%, 30% and 20% of its time in three functions, for ever or for argv[1] ms of CPU.
   With a second argument it waits for a cue first. */
#include "target.h"

/* An emulator may run each copy of a loop at a different speed, so there all three share one. */
#ifdef EMULATED
FRAME void burn(unsigned long rounds) { BURN(rounds); }
#else
#define burn BURN
#endif

FRAME void half(unsigned long unit) { burn(5 * unit); }
FRAME void three_tenths(unsigned long unit) { burn(3 * unit); }
FRAME void fifth(unsigned long unit) { burn(2 * unit); }

FRAME void run_split(unsigned long unit) {
    half(unit);
    three_tenths(unit);
    fifth(unit);
}

int main(int argc, char **argv) {
    say_ready();
    if (argc > 2)
        await_cue();
    double end = argc > 1 ? thread_cpu_ms() + atof(argv[1]) : 1e18;
    /* Rounds vary in length so that they cannot fall into step with the sampling period. */
    for (unsigned long round = 0; thread_cpu_ms() < end; round++)
        run_split(SLICE / 2 + round * 7919 % SLICE);
    return 0;
}
