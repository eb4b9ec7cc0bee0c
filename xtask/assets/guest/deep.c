/* Burns CPU below 900 frames of one function. */
#include "target.h"

FRAME void descend(int levels) {
    if (levels > 1) {
        descend(levels - 1);
    } else {
        say_ready();
        BURN(-1ul);
    }
}

int main(void) {
    descend(900);
    return 0;
}
