/* Is pinned to one CPU when the profiler attaches. After the cue it burns there, then on another. */
#include "target.h"
#include <sched.h>

FRAME void on_first_cpu(void) { BURN_MS(400); }
FRAME void on_second_cpu(void) { BURN_MS(400); }

static int pin_to_next(const cpu_set_t *allowed, int cpu) {
    cpu_set_t only;
    while (cpu < CPU_SETSIZE && !CPU_ISSET(cpu, allowed))
        cpu++;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    CHECK(sched_setaffinity(0, sizeof only, &only) == 0);
    return cpu;
}

int main(void) {
    cpu_set_t allowed;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    int first = pin_to_next(&allowed, 0);
    say_ready();
    await_cue();
    on_first_cpu();
    pin_to_next(&allowed, first + 1);
    on_second_cpu();
    return 0;
}
