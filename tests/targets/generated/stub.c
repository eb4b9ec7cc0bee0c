/* Generated code that keeps frame pointers, but for one stub. `outer` calls `middle`, which calls
   `stub`. The stub does no work for the first 300 ms, and half of it for the next 700 ms.
   With the argument "file" the code is mapped from code.dll, which is not ELF, and has no names. */
#include "target.h"
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

extern const char outer[], middle[], stub[], end_of_code[];

__asm__(".section .rodata\n"
        ".balign 64\n"
        "outer:\n"
        "    push %rbp; mov %rsp, %rbp\n"
        "    call middle\n"
        "    pop %rbp; ret\n"
        ".balign 64\n"
        "middle:\n"
        "    push %rbp; mov %rsp, %rbp\n"
        "1:  imul %rax, %rax; imul %rax, %rax; imul %rax, %rax; dec %rdi; jnz 1b\n"
        "    call stub\n"
        "    pop %rbp; ret\n"
        ".balign 64\n"
        "stub:\n"
        "    imul %rax, %rax; imul %rax, %rax; imul %rax, %rax; dec %rsi; jnz stub\n"
        "    ret\n"
        "end_of_code:\n"
        ".text\n");

typedef void generated(unsigned long middle_rounds, unsigned long stub_rounds);

FRAME void enter_generated(generated *code, unsigned long stub_rounds, double milliseconds) {
    for (double end = thread_cpu_ms() + milliseconds; thread_cpu_ms() < end;)
        code(SLICE, stub_rounds);
}

static char *in_file(size_t size) {
    int file = open("code.dll", O_RDWR | O_CREAT, 0644);
    CHECK(write(file, "MZ", 2) == 2 && pwrite(file, outer, size, 4096) == size);
    char *code = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 4096);
    CHECK(code != MAP_FAILED);
    return code;
}

static char *in_memory(size_t size) {
    char *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, outer, size);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    CHECK(map);
    fprintf(map, "%p 40 outer\n%p 40 middle\n%p 40 stub\n", code, code + (middle - outer), code + (stub - outer));
    CHECK(fclose(map) == 0);
    return code;
}

int main(int argc, char **argv) {
    generated *code = (generated *)(argc > 1 ? in_file : in_memory)(end_of_code - outer);
    say_ready();
    await_cue();
    enter_generated(code, 1, 300);
    enter_generated(code, SLICE, 700);
}
