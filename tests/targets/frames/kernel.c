/* Alternates between a system call and page faults. */
#include "target.h"
#include <fcntl.h>
#include <sys/mman.h>

enum { PAGE = 4096, SIZE = 256 * PAGE };

FRAME void read_zeros(int zeros) {
    static char buffer[SIZE];
    for (int i = 0; i < 16; i++)
        CHECK(read(zeros, buffer, SIZE) > 0);
}

FRAME void touch_pages(volatile char *pages) {
    for (int offset = 0; offset < SIZE; offset += PAGE)
        pages[offset] = 1;
}

int main(void) {
    int zeros = open("/dev/zero", O_RDONLY);
    char *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    say_ready();
    for (;;) {
        read_zeros(zeros);
        touch_pages(pages);
        CHECK(madvise(pages, SIZE, MADV_DONTNEED) == 0);
    }
}
