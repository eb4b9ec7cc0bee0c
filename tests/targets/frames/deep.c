/* Works below argv[1] frames of `descend`, for ever or for argv[2] ms. */
#include "target.h"

FRAME void work(double milliseconds) {
    say_ready();
    BURN_MS(milliseconds);
}

FRAME void descend(int depth, double milliseconds) {
    if (depth > 1)
        descend(depth - 1, milliseconds);
    else
        work(milliseconds);
}

int main(int argc, char **argv) {
    descend(atoi(argv[1]), argc > 2 ? atof(argv[2]) : 1e18);
    return 0;
}
