/* plugin.c, with -DROWS unwind rows in the 64 KiB of code that its functions lie in. */
#define TEXT(number) #number
#define TEXT_OF(macro) TEXT(macro)

__asm__(".text\n"
        ".balign 65536\n"
        ".cfi_startproc\n"
        ".rept " TEXT_OF(ROWS) " / 2\n"
        "    push %rax\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "    pop %rax\n"
        "    .cfi_adjust_cfa_offset -8\n"
        ".endr\n"
        "    ret\n"
        ".cfi_endproc\n");

#include "processes/plugin.c"
