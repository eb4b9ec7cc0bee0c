/* Burns in a function whose unwind rule comes after -DRULES others, all different. */
#include "target.h"

#define TEXT(number) #number
#define TEXT_OF(macro) TEXT(macro)

void crowded(unsigned long rounds);

__asm__(".text\n"
        ".type crowded, @function\n"
        "crowded:\n"
        "    .cfi_startproc\n"
        "    jmp 1f\n"
        "    .rept " TEXT_OF(RULES) "\n"
        "    push %rax\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "    .endr\n"
        "1:  .cfi_def_cfa_offset 8\n"
        "    sub $20, %rsp\n"
        "    .cfi_def_cfa_offset 28\n"
        "2:  imul %rax, %rax\n"
        "    dec %rdi\n"
        "    jnz 2b\n"
        "    add $20, %rsp\n"
        "    .cfi_def_cfa_offset 8\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size crowded, . - crowded\n");

int main(void) {
    say_ready();
    for (;;)
        crowded(SLICE);
}
