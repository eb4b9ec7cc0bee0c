/* A C program with an interpreter inside, which runs the script argv[1] once. With LIBPYTHON
   defined it has no interpreter until its cue, and then loads that library. */
#include <dlfcn.h>

#include "target.h"

void Py_Initialize(void);
int PyRun_SimpleFile(FILE *file, const char *name);
int PyRun_SimpleString(const char *source);

FRAME int run_script(const char *path) {
    FILE *script = fopen(path, "r");
    CHECK(script != NULL);
#ifdef LIBPYTHON
    void *library = dlopen(LIBPYTHON, RTLD_NOW | RTLD_GLOBAL);
    CHECK(library != NULL);
#define API(function) ((__typeof__(&function))dlsym(library, #function))
#else
#define API(function) function
#endif
    API(Py_Initialize)();
    CHECK(API(PyRun_SimpleString)("import sys; sys.argv = ['embed', 'once']") == 0);
    return API(PyRun_SimpleFile)(script, path);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    say_ready();
    await_cue();
    return run_script(argv[1]) != 0;
}
