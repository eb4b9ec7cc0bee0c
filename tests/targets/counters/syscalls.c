/* Two functions take turns for ever, each making its own cheap system call.

   A sample at the kernel's first instructions finds the saved registers of the entry before, and
   the stack of this one. So under_a;b_* and under_b;a_* are wrong stacks. With an argument the
   second function enters by `int $0x80`, which takes the path of an interrupt. */
#include <alloca.h>

#include "../target.h"
#include "system_call.h"

enum { GETUID_32_BIT = 199 };

FRAME void a_getppid(void) { system_call(SYS_getppid, 0, 0, 0); }

/* Its frame has another size and is found through RBP, so half-saved registers break the walk. */
FRAME void b_getuid(long room) {
    __asm__ volatile("" : : "r"(alloca(room)) : "memory");
    system_call(SYS_getuid, 0, 0, 0);
}

FRAME void b_int80(void) {
#ifdef __x86_64__
    long number = GETUID_32_BIT;
    __asm__ volatile("int $0x80" : "+a"(number) : : "r8", "r9", "r10", "r11", "memory");
#endif
}

FRAME void under_a(void) { a_getppid(); }
FRAME void under_b(int by_interrupt) { by_interrupt ? b_int80() : b_getuid(256); }

int main(int argc, char **argv) {
    say_ready();
    for (;;) {
        under_a();
        under_b(argc > 1);
    }
}
