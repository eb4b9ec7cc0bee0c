/* Enters dead_end.c, passing the number in argv[1]. */
#include "target.h"

void dead_end(unsigned long filler);

int main(int argc, char **argv) {
    say_ready();
    dead_end(strtoul(argv[1], NULL, 0));
}
