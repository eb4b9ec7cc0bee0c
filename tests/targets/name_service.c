/* An NSS module that knows no name, and says when it is loaded. */
#include <stdio.h>

__attribute__((constructor)) static void announce(void) { fputs("name service loaded\n", stderr); }
