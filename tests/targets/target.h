/* What the C and C++ targets share: burning CPU, and talking to the test. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its own frame and its own name, even beside an identical one. */
#define FRAME __attribute__((noipa))

/* A macro, so that the time belongs to the function that uses it and not to an inlined frame.
   The chain of multiplications takes the same time wherever the loop happens to be aligned. */
#define BURN(rounds)                                                     \
    do {                                                                 \
        unsigned long left_ = (rounds), value_ = 3;                      \
        __asm__ volatile(BURN_LOOP : "+r"(left_), "+r"(value_) : : "cc"); \
    } while (0)
#ifdef __aarch64__
#define BURN_LOOP "1: mul %1, %1, %1; mul %1, %1, %1; mul %1, %1, %1; subs %0, %0, #1; b.ne 1b"
#else
#define BURN_LOOP "1: imul %1, %1; imul %1, %1; imul %1, %1; dec %0; jnz 1b"
#endif

/* Rounds of BURN that take very roughly a millisecond. */
#define SLICE 300000ul

/* Burns the calling thread's CPU time, however busy the machine is. */
#define BURN_MS(milliseconds)                           \
    do {                                                \
        double end_ = thread_cpu_ms() + (milliseconds); \
        while (thread_cpu_ms() < end_)                  \
            BURN(SLICE / 2);                            \
    } while (0)

#define CHECK(condition)        \
    do {                        \
        if (!(condition)) {     \
            perror(#condition); \
            _exit(99);          \
        }                       \
    } while (0)

static inline double thread_cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static inline void say(const char *line) {
    puts(line);
    fflush(stdout);
}

/* The alarm ends a target whose test was killed before it could do so. */
static inline void say_ready(void) {
    alarm(120);
    say("ready");
}

static inline void await_cue(void) {
    char newline;
    CHECK(read(STDIN_FILENO, &newline, 1) == 1);
}
