/* Takes turns in each kind of frame that is hard to walk on arm64. Every turn has its own caller below `main`, so a
   skipped or a made-up frame shows. With an argument, it ends after that many rounds. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "target.h"

#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define TURN(name) FRAME void name(void)
#define FOR_A_TURN for (double end = thread_cpu_ms() + 20; thread_cpu_ms() < end;)

/* Its return address never leaves the link register. */
FRAME void leaf(void) { BURN(SLICE); }

TURN(in_leaf) { FOR_A_TURN leaf(); }

/* Neither has unwind data. The outer one signs its return address, and uses the frame pointer as a counter. */
void outer_assembly(void (*callee)(void));
extern char outer_assembly_end[];
void inner_assembly(void);
__asm__(".text\n"
        ".globl inner_assembly, outer_assembly, outer_assembly_end\n"
        ".type inner_assembly, %function\n"
        "inner_assembly:\n"
        "    sub sp, sp, #176\n"
        "    stp d8, d9, [sp]\n"
        "    mov x9, #0x40000\n"
        "1:  fmov d30, x9\n"
        "    subs x9, x9, #1\n"
        "    b.ne 1b\n"
        "    ldp d8, d9, [sp]\n"
        "    add sp, sp, #176\n"
        "    ret\n"
        ".size inner_assembly, . - inner_assembly\n"
        ".type outer_assembly, %function\n"
        "outer_assembly:\n"
        "    paciasp\n"
        "    stp x29, x30, [sp, #-64]!\n"
        "    mov x29, #0x40000\n"
        "1:  subs x29, x29, #1\n"
        "    b.ne 1b\n"
        "    blr x0\n"
        "    ldp x29, x30, [sp], #64\n"
        "    autiasp\n"
        "    ret\n"
        ".size outer_assembly, . - outer_assembly\n"
        "outer_assembly_end:\n");

/* Its own frame is found through the frame pointer, which the walk must get back. */
TURN(in_assembly) {
    KEEP(alloca(16 + rand() % 500));
    FOR_A_TURN outer_assembly(inner_assembly);
}

static void (*generated)(void (*)(void));
TURN(in_generated_code) { FOR_A_TURN generated(leaf); }

/* The vDSO and the stubs that lead to libc have no unwind data either. */
TURN(in_vdso) {
    struct timespec now;
    FOR_A_TURN for (int i = 0; i < 1000; i++) clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

FRAME void huge_frame(void) {
    char bytes[3 << 20];
    KEEP(bytes);
    leaf();
}

TURN(in_huge_frame) { FOR_A_TURN huge_frame(); }

static volatile int was_handled;

FRAME void handler(int signal) {
    FOR_A_TURN leaf();
    was_handled = 1;
}

/* Only the signal's frame has its return address. */
FRAME void interrupted(void) {
    while (!was_handled) {}
}

TURN(in_handler) {
    was_handled = 0;
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL) == 0);
    interrupted();
}

FRAME void *brief_thread(void *nothing) { return nothing; }

TURN(in_new_threads) {
    for (int i = 0; i < 10; i++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, brief_thread, NULL) && !pthread_join(thread, NULL));
    }
}

int main(int argc, char **argv) {
    size_t size = outer_assembly_end - (char *)outer_assembly;
    char *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    generated = memcpy(code, outer_assembly, size);
    __builtin___clear_cache(code, code + size);
    say_ready();
    signal(SIGALRM, handler);
    for (int round = 0; argc == 1 || round < atoi(argv[1]); round++) {
        in_leaf();
        in_assembly();
        in_generated_code();
        in_vdso();
        in_huge_frame();
        in_handler();
        in_new_threads();
    }
}
