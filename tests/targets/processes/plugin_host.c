/* After the cue, loads and unloads two libraries in turn. Fails unless they share an address. */
#include "target.h"
#include <dlfcn.h>

static inline __attribute__((always_inline)) void *use(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    void (*entry)(double) = dlsym(library, "plugin_entry");
    entry(50);
    CHECK(dlclose(library) == 0);
    return entry;
}

FRAME void *use_first(const char *path) { return use(path); }
FRAME void *use_second(const char *path) { return use(path); }

int main(int argc, char **argv) {
    say_ready();
    await_cue();
    for (int round = 0; round < 10; round++)
        CHECK(use_first(argv[1]) == use_second(argv[2]));
    return 0;
}
