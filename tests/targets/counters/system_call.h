#pragma once

#include <sys/syscall.h>

/* Inline, so that the function that uses it is the leaf of the user stack. */
static inline __attribute__((always_inline, artificial)) long system_call(long number, long a, long b, long c) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}
