// Runs a C++ statement on command. process.py describes the commands, and cpp.py fills in the
// lines that start with `//@`.
#line 1 "<timer>"
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <numeric>
#include <string>
#include <vector>

#include <sys/prctl.h>

namespace sampler {

// The compiler must assume that the value is read, and changed.
template <class T> __attribute__((always_inline)) inline void keep(T &&value) {
    asm volatile("" : : "r"(__builtin_addressof(value)) : "memory");
}

// `(expression, Kept{})` keeps the expression's value, and also compiles if that is void.
struct Kept {};
template <class T> __attribute__((always_inline)) inline void operator,(T &&value, Kept) {
    keep(value);
}

enum Request : unsigned long { dump = 0x43540000, start = 0x43540004, stop = 0x43540005 };

// Valgrind takes these instructions, which do nothing, as a request.
__attribute__((always_inline)) inline void ask_callgrind(Request request) {
    unsigned long words[6] = {request}, result = 0;
    asm volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi;"
                 "xchgq %%rbx, %%rbx"
                 : "+d"(result) : "a"(words) : "cc", "memory");
}

inline long now_ns() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

__attribute__((noinline)) inline void empty_loop(long turns) {
    while (turns--) asm volatile("" : : : "memory");
}

template <class Loop> __attribute__((noinline)) void serve(int channel, Loop &loop) {
    // Once the set-up's variables have escaped, nothing is known of their values.
    keep(loop);
    FILE *commands = fdopen(channel, "r");
    char verb;
    long number;
    while (fscanf(commands, " %c %ld", &verb, &number) == 2) {
        const bool is_counted = verb == 'c' || verb == 'b';
        const long start_ns = now_ns();
        if (is_counted) ask_callgrind(start);
        if (verb == 'e' || verb == 'b') empty_loop(number);
        else loop(number);
        if (is_counted) {
            ask_callgrind(stop);
            ask_callgrind(dump);
        }
        dprintf(channel, "%ld %ld\n", start_ns, now_ns());
    }
}

} // namespace sampler

//@global_setup

int main(int, char **sampler_arguments) {
    prctl(PR_SET_PDEATHSIG, 9);
    // The environment's size must not move the stack within its page.
    alignas(4096) int sampler_channel = atoi(sampler_arguments[1]);
    sampler::keep(sampler_channel);
//@setup
    ;
    auto sampler_loop = [&](long sampler_turns) __attribute__((noinline)) {
        while (sampler_turns--) {
            asm volatile("" : : : "memory");
//@statement
            ;
        }
    };
    sampler::serve(sampler_channel, sampler_loop);
}
