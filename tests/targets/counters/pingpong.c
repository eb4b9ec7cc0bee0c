/* Two processes pass a byte to and fro over pipes, so that many samples land in a context switch.
   On one CPU they switch straight from one to the other. */
#include <sys/prctl.h>

#include "../target.h"
#include "system_call.h"

static char ball;

/* A fork has its parent's addresses, so each side has its own functions to tell the stacks apart. */
FRAME long ping_write(int pipe) { return system_call(SYS_write, pipe, (long)&ball, 1); }
FRAME long ping_read(int pipe) { return system_call(SYS_read, pipe, (long)&ball, 1); }
FRAME long pong_write(int pipe) { return system_call(SYS_write, pipe, (long)&ball, 1); }
FRAME long pong_read(int pipe) { return system_call(SYS_read, pipe, (long)&ball, 1); }

FRAME void ping(int in, int out) {
    do
        ping_write(out);
    while (ping_read(in) == 1);
}

FRAME void pong(int in, int out) {
    while (pong_read(in) == 1)
        pong_write(out);
}

int main(void) {
    int there[2], back[2];
    CHECK(!pipe(there) && !pipe(back));
    if (fork() == 0) {
        prctl(PR_SET_NAME, "pong");
        close(there[1]);
        pong(there[0], back[1]);
        return 0;
    }
    prctl(PR_SET_NAME, "ping");
    say_ready();
    ping(back[0], there[1]);
    return 0;
}
