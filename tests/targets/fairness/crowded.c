/* Two threads burn for four seconds, one of them in generated code with no frame pointer, whose stacks the
   kernel never learns to walk. Prints the milliseconds of CPU time that each had. */
#include "../target.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

/* push %rax; 1: dec %rdi; jnz 1b; pop %rax; ret */
static const unsigned char COUNT_DOWN[] = {0x50, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x58, 0xc3};
static volatile int is_over;

FRAME void *in_generated_code(void *unused) {
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, COUNT_DOWN, sizeof COUNT_DOWN);
    while (!is_over) ((void (*)(long))code)(SLICE);
    printf("in_generated_code %f\n", thread_cpu_ms());
    return unused;
}

FRAME void *in_compiled_code(void *unused) {
    while (!is_over) BURN(SLICE);
    printf("in_compiled_code %f\n", thread_cpu_ms());
    return unused;
}

int main(void) {
    pthread_t first, second;
    CHECK(pthread_create(&first, NULL, in_generated_code, NULL) == 0);
    CHECK(pthread_create(&second, NULL, in_compiled_code, NULL) == 0);
    sleep(4);
    is_over = 1;
    pthread_join(first, NULL);
    pthread_join(second, NULL);
}
