/* After the cue, burns argv[1] ms in each of the other arguments, which are builds of plugin.c.
   They stay loaded, and untouched, until a second cue ends it. */
#include "target.h"
#include <dlfcn.h>

int main(int argc, char **argv) {
    say_ready();
    await_cue();
    for (int index = 2; index < argc; index++) {
        void *library = dlopen(argv[index], RTLD_NOW);
        CHECK(library);
        void (*entry)(double) = dlsym(library, "plugin_entry");
        entry(atof(argv[1]));
    }
    say("done");
    await_cue();
    _exit(0);
}
