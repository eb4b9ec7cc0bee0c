/* After the cue, burns argv[1] ms in each of the other arguments, which are builds of plugin.c.
   They stay loaded, and untouched, until a second cue. Then it burns 250 ms in the first. */
#include "target.h"
#include <dlfcn.h>

typedef void (*Entry)(double);

int main(int argc, char **argv) {
    Entry entries[argc];
    say_ready();
    await_cue();
    for (int index = 2; index < argc; index++) {
        void *library = dlopen(argv[index], RTLD_NOW);
        CHECK(library);
        entries[index] = dlsym(library, "plugin_entry");
        entries[index](atof(argv[1]));
    }
    say("done");
    await_cue();
    entries[2](250);
    say("returned");
    await_cue();
    _exit(0);
}
