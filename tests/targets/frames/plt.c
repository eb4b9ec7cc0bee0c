/* Calls an empty function in a library, so that the call's stub takes much of the time. With
   LD_BIND_NOT set, every call also goes through the dynamic linker's resolver. */
#include "target.h"

void empty(void);

FRAME void call_library(void) {
    for (int i = 0; i < 10000; i++)
        empty();
}

int main(void) {
    say_ready();
    for (;;)
        call_library();
}
