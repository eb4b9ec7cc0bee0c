/* Runs machine code from anonymous memory, with no frame pointer and no unwind data. It spends
   half its time there and half in a callback. argv[1], if given, is "map" to name the code in
   /tmp/perf-PID.map. */
#include "target.h"
#include <string.h>
#include <sys/mman.h>

extern const char template_start[], template_end[];

__asm__(".section .rodata\n"
        "template_start:\n"
        "    push %rbp\n"
        "    push %r12\n"
        "    sub $56, %rsp\n"
        "    mov %rdi, %rbp\n"
        "1:  .rept 3\n"
        "    imul %r12, %r12\n"
        "    .endr\n"
        "    dec %rbp\n"
        "    jnz 1b\n"
        "    call *%rsi\n"
        "    add $56, %rsp\n"
        "    pop %r12\n"
        "    pop %rbp\n"
        "    ret\n"
        "template_end:\n"
        ".text\n");

typedef void generated(unsigned long rounds, void (*callback)(void));

FRAME void called_back(void) { BURN(SLICE); }

FRAME void enter_generated(generated *code) { code(SLICE, called_back); }

static void write_map(void *code, size_t size) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    CHECK(map);
    fprintf(map, "%lx %zx generated loop\n", (unsigned long)code, size);
    CHECK(fclose(map) == 0);
}

int main(int argc, char **argv) {
    size_t size = template_end - template_start;
    void *code = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, template_start, size);
    CHECK(mprotect(code, size, PROT_READ | PROT_EXEC) == 0);
    if (argc > 1 && strcmp(argv[1], "map") == 0)
        write_map(code, size);
    say_ready();
    for (;;)
        enter_generated(code);
}
