/* Sorts with libc, whose merge sort is a local function that only libc's debug file names. */
#include "target.h"

enum { LENGTH = 4096 };

static int compare(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

FRAME void sort_numbers(int *numbers) { qsort(numbers, LENGTH, sizeof *numbers, compare); }

FRAME void allocate(void) {
    for (int i = 0; i < 5000; i++) {
        void *volatile block = malloc(2000 + i);
        free(block);
    }
}

int main(void) {
    static int numbers[LENGTH];
    say_ready();
    for (;;) {
        for (int i = 0; i < LENGTH; i++)
            numbers[i] = i * 7919 % LENGTH;
        sort_numbers(numbers);
        allocate();
    }
}
