/* A small JIT compiler. One address holds `first` for 200 ms and then `second` for 400 ms. Then
   `second` moves, and runs for 200 ms more. argv[1] says how it names its code:
     map      in /tmp/perf-PID.map, line by line
     dump     in a jitdump, whose records stay in a buffer until the end
     cycles   in a jitdump with the CPU's own timestamps, record by record
     damaged  as with dump, but a record of no length comes before the move */
#include "target.h"
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <x86intrin.h>

enum { CODE_LOAD, CODE_MOVE, CODE_DEBUG_INFO };
enum { PAGE = 4096 };

/* 1: imul %rax, %rax; dec %rdi; jnz 1b; ret */
static const char LOOP[] = "\x48\x0f\xaf\xc0\x48\xff\xcf\x75\xf7\xc3";

static FILE *names;
static int is_map, has_cycles;

static void put(const void *bytes, size_t size) { CHECK(fwrite(bytes, size, 1, names) == 1); }

static void put_header(uint32_t kind, uint32_t body_size) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t time = has_cycles ? __rdtsc() : now.tv_sec * 1000000000ull + now.tv_nsec;
    put((uint32_t[]){kind, 16 + body_size}, 8);
    put(&time, 8);
}

static void open_names(void) {
    char path[64];
    snprintf(path, sizeof path, is_map ? "/tmp/perf-%d.map" : "jit-%d.dump", getpid());
    CHECK(names = fopen(path, "w+"));
    if (is_map)
        return;
    put((uint32_t[]){0x4A695444, 1, 40, 62, 0, getpid()}, 24);
    put((uint64_t[]){0, has_cycles}, 16);
    CHECK(mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(names), 0) != MAP_FAILED);
}

static void place(char *code, const char *name, char *moved_from) {
    uint64_t start = (uint64_t)code, size = sizeof LOOP;
    memcpy(code, LOOP, size);
    if (is_map) {
        fprintf(names, "%lx %lx %s\n", start, size, name);
    } else if (moved_from) {
        put_header(CODE_MOVE, 48);
        put((uint32_t[]){getpid(), gettid()}, 8);
        put((uint64_t[]){start, (uint64_t)moved_from, start, size, 0}, 40);
    } else {
        put_header(CODE_DEBUG_INFO, 16);
        put((uint64_t[]){start, 0}, 16);
        put_header(CODE_LOAD, 40 + strlen(name) + 1 + size);
        put((uint32_t[]){getpid(), gettid()}, 8);
        put((uint64_t[]){start, start, size, 0}, 32);
        put(name, strlen(name) + 1);
        put(code, size);
    }
    if (is_map || has_cycles)
        CHECK(fflush(names) == 0);
}

/* Each phase has a caller of its own, which tells the test what the code's name must be. */
#define PHASE(caller, milliseconds)                                             \
    FRAME void caller(char *code) {                                             \
        for (double end = thread_cpu_ms() + milliseconds; thread_cpu_ms() < end;) \
            ((void (*)(unsigned long))code)(SLICE);                             \
    }
PHASE(run_first, 200)
PHASE(run_second, 400)
PHASE(run_moved, 200)

int main(int argc, char **argv) {
    CHECK(argc == 2);
    is_map = strcmp(argv[1], "map") == 0;
    has_cycles = strcmp(argv[1], "cycles") == 0;
    char *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    open_names();
    say_ready();
    await_cue();

    place(code, "first", NULL);
    run_first(code);
    place(code, "second", NULL);
    run_second(code);
    if (strcmp(argv[1], "damaged") == 0)
        put((uint64_t[]){0, 0}, 16);
    place(code + 256, "second", code);
    run_moved(code + 256);
    CHECK(fclose(names) == 0);
}
