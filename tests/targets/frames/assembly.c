/* A numeric kernel as assembly programmers write them: no unwind data, rbp as a counter, and the
   stack pointer rounded down to a page with its old value in rbx. Half the time goes to a callback.

   Its caller's frame is found through rbp, so the walker must recover that register too. Its own
   frame holds a return address into `decoy`, to mislead a walker that merely scans the stack. */
#include "target.h"
#include <alloca.h>

void bare_kernel(unsigned long rounds, void (*callback)(void), void *stale_return_address);

__asm__(".text\n"
        ".type bare_kernel, @function\n"
        "bare_kernel:\n"
        "    sub $64, %rsp\n"
        "    mov %rbx, 8(%rsp)\n"
        "    mov %rbp, 16(%rsp)\n"
        "    mov %r12, 24(%rsp)\n"
        "    mov %rdx, (%rsp)\n"
        "    mov %rsp, %rbx\n"
        "    sub $8192, %rsp\n"
        "    and $-4096, %rsp\n"
        "    mov %rdx, (%rsp)\n"
        "    mov %rdx, 8(%rsp)\n"
        "    mov %rdi, %rbp\n"
        "1:  imul %r12, %r12\n"
        "    imul %r12, %r12\n"
        "    imul %r12, %r12\n"
        "    dec %rbp\n"
        "    jnz 1b\n"
        "    call *%rsi\n"
        "    mov %rbx, %rsp\n"
        "    mov 8(%rsp), %rbx\n"
        "    mov 16(%rsp), %rbp\n"
        "    mov 24(%rsp), %r12\n"
        "    add $64, %rsp\n"
        "    ret\n"
        ".size bare_kernel, . - bare_kernel\n");

FRAME void *return_address(void) { return __builtin_return_address(0); }

FRAME void *decoy(void) { return return_address(); }

FRAME void called_back(void) { BURN(SLICE); }

FRAME void multiply(unsigned size) {
    __asm__ volatile("" : : "r"(alloca(size)) : "memory");
    bare_kernel(SLICE, called_back, decoy());
}

int main(void) {
    say_ready();
    for (unsigned round = 0;; round++)
        multiply(16 + round * 208 % 9000);
}
