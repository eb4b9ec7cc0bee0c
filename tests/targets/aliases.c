/* One function with several names, of which a user would know only `checksum`. */
#include "target.h"

static FRAME void a_local_checksum(void) { BURN(SLICE); }
void __checksum_internal(void) __attribute__((alias("a_local_checksum")));
void checksum(void) __attribute__((weak, alias("a_local_checksum")));

int main(void) {
    say_ready();
    for (;;)
        checksum();
}
