/* Replaces the code of a program or library by a copy at the same address, as loaders of huge pages
   do, and then works in it. This file is built three times: as the MOVER library, which itself stays
   where it is; as the LIBRARY; and as the program.

   argv[1] says when:  "before" it is ready, or "after" the cue.
   argv[2] says how:   "mremap", "overwrite" in place, or from a "memfd".
   argv[3] says what:  the "program", the "library", "part" of the program, "everything" of it with its
                       data, or the program but with "other" code in place of `leaf`.
   argv[4] is the milliseconds of work. */
#include "target.h"
#include <link.h>
#include <string.h>
#include <sys/mman.h>

void move_text(void *inside, const char *how, const char *what);
void through_library(void (*callback)(void));

#if defined(MOVER)

static struct {
    char *inside;
    const char *how, *what;
} job;

/* push %rbx; sub $48, %rsp; mov $300000, %ebx; 1: imul %rax, %rax; dec %ebx; jnz 1b; add $48, %rsp; pop %rbx; ret */
static const char OTHER_CODE[] = "\x53\x48\x83\xec\x30\xbb\xe0\x93\x04\x00\x48\x0f\xaf\xc0\xff\xcb\x75\xf8"
                                 "\x48\x83\xc4\x30\x5b\xc3";

static void replace(char *start, size_t size, int protection) {
    int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, anonymous, -1, 0);
    CHECK(copy != MAP_FAILED);
    memcpy(copy, start, size);
    if (strcmp(job.what, "other") == 0)
        memcpy(copy + (job.inside - start), OTHER_CODE, sizeof OTHER_CODE - 1);
    if (strcmp(job.how, "mremap") == 0) {
        CHECK(mprotect(copy, size, protection) == 0);
        CHECK(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
    } else if (strcmp(job.how, "memfd") == 0) {
        int file = memfd_create("text", 0);
        CHECK(write(file, copy, size) == (ssize_t)size);
        CHECK(mmap(start, size, protection, MAP_PRIVATE | MAP_FIXED, file, 0) == start);
    } else {
        /* The memory is announced as code, and samples have callers in it, while it is still empty. */
        CHECK(mmap(start, size, protection | PROT_WRITE, anonymous | MAP_FIXED, -1, 0) == start);
        BURN_MS(4);
        memcpy(start, copy, size);
    }
}

static int move_if_inside(struct dl_phdr_info *file, size_t unused, void *data) {
    const ElfW(Phdr) *first = file->dlpi_phdr, *last = first + file->dlpi_phnum;
    int is_inside = 0;
    for (const ElfW(Phdr) *segment = first; segment < last; segment++)
        is_inside |= (size_t)job.inside - file->dlpi_addr - segment->p_vaddr < segment->p_memsz;
    for (const ElfW(Phdr) *segment = first; is_inside && segment < last; segment++) {
        size_t start = file->dlpi_addr + segment->p_vaddr, end = (start + segment->p_memsz + 4095) & ~4095ul;
        start &= ~4095ul;
        if (strcmp(job.what, "part") == 0)
            start = (size_t)job.inside, end = start + 4096;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
            replace((char *)start, end - start, PROT_READ | PROT_EXEC);
        else if (segment->p_type == PT_LOAD && strcmp(job.what, "everything") == 0)
            replace((char *)start, end - start, PROT_READ | PROT_WRITE);
    }
    return is_inside;
}

void move_text(void *inside, const char *how, const char *what) {
    job.inside = inside, job.how = how, job.what = what;
    CHECK(dl_iterate_phdr(move_if_inside, NULL));
}

#elif defined(LIBRARY)

FRAME void through_library(void (*callback)(void)) { callback(); }

#else

FRAME __attribute__((aligned(4096))) void leaf(void) { BURN(SLICE); }

FRAME __attribute__((aligned(4096))) void middle(void) { leaf(); }

FRAME void outer(void) { through_library(middle); }

int main(int argc, char **argv) {
    void *inside = strcmp(argv[3], "library") == 0 ? (void *)through_library : (void *)leaf;
    int is_early = strcmp(argv[1], "before") == 0;
    if (is_early)
        move_text(inside, argv[2], argv[3]);
    say_ready();
    await_cue();
    if (!is_early)
        move_text(inside, argv[2], argv[3]);
    /* The clock is read seldom, since a system call draws the ptrace backend's samples to itself. */
    for (double end = thread_cpu_ms() + atof(argv[4]); thread_cpu_ms() < end;)
        for (int round = 0; round < 50; round++)
            outer();
}

#endif
