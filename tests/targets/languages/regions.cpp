// The two parallel regions of `solve` cost 3:1, and `solve` never calls itself.
#include "target.h"

namespace grid {
FRAME void solve() {
#pragma omp parallel num_threads(2)
    BURN_MS(30);
#pragma omp parallel num_threads(2)
    BURN_MS(10);
}
}

int main() {
    say_ready();
    for (;;)
        grid::solve();
}
