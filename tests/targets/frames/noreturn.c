/* The call is the last instruction of `doomed`, so its return address belongs to what follows. */
#include "target.h"

FRAME __attribute__((noreturn)) void work(void) {
    say_ready();
    for (;;)
        BURN(SLICE);
}

FRAME void doomed(void) { work(); }

FRAME void follower(void) { say("unreachable"); }

int main(void) { doomed(); }
