/* tour MS CPU...: burns MS of CPU time on each of those CPUs in turn. */
#include <sched.h>

#include "../target.h"

FRAME void visit(int cpu, double milliseconds) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    CHECK(!sched_setaffinity(0, sizeof only, &only));
    BURN_MS(milliseconds);
}

int main(int argc, char **argv) {
    for (int index = 2; index < argc; index++)
        visit(atoi(argv[index]), atof(argv[1]));
    return 0;
}
