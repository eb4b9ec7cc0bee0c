/* Nearly all of its time goes to one line's calls of the C library. */
#include <stdio.h>
#include <time.h>

__attribute__((noinline)) static int format_numbers(void) {
    char text[64];
    int length = 0;
    for (int number = 0; number < 1000; number++)
        length += snprintf(text, sizeof text, "%.17g", number / 7.0); /* the costliest */
    return length;
}

int main(void) {
    int length = 0;
    while (clock() < CLOCKS_PER_SEC / 2)
        length |= format_numbers();
    return length == 0;
}
