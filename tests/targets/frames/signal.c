/* Works in a signal handler; with an argument, on an alternate stack.

   The signal arrives at the very first byte of `interrupted`. A walker that subtracts one from
   that address, as it must for a return address, lands in `neighbour`, whose frame differs. */
#include "target.h"
#include <signal.h>

void interrupted(void);

__asm__(".text\n"
        ".type neighbour, @function\n"
        "neighbour:\n"
        "    .cfi_startproc\n"
        "    sub $72, %rsp\n"
        "    .cfi_adjust_cfa_offset 72\n"
        "    hlt\n"
        "    .cfi_endproc\n"
        ".size neighbour, . - neighbour\n"
        ".type interrupted, @function\n"
        "interrupted:\n"
        "    .cfi_startproc\n"
        "    ud2\n"
        "    .cfi_endproc\n"
        ".size interrupted, . - interrupted\n");

FRAME void work(void) { BURN(SLICE); }

FRAME void handler(int signal) {
    say_ready();
    for (;;)
        work();
}

FRAME void provoke(void) { interrupted(); }

int main(int argc, char **argv) {
    struct sigaction action = {.sa_handler = handler};
    if (argc > 1) {
        stack_t alternate = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
        CHECK(sigaltstack(&alternate, NULL) == 0);
        action.sa_flags = SA_ONSTACK;
    }
    CHECK(sigaction(SIGILL, &action, NULL) == 0);
    provoke();
}
