#pragma once

#include <sys/syscall.h>

/* Inline, so that the function that uses it is the leaf of the user stack. */
static inline __attribute__((always_inline, artificial)) long system_call(long number, long a, long b, long c) {
#ifdef __aarch64__
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
#else
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
#endif
}
