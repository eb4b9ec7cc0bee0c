/* A library function that overwrites its return address and frame pointer with its argument and
   never returns. It has no unwind data. Nothing is left that could say who called it. */
__asm__(".text\n"
        ".globl dead_end\n"
        ".type dead_end, @function\n"
        "dead_end:\n"
        "    mov %rdi, (%rsp)\n"
        "    mov %rdi, %rbp\n"
        "    mov %rdi, %rbx\n"
        "1:  imul %rax, %rax\n"
        "    jmp 1b\n"
        ".size dead_end, . - dead_end\n");
