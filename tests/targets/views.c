/* A thread `lefty` burns in user space, through a function from another file. The main thread
   reads from the kernel. */
#include "target.h"
#include <fcntl.h>
#include <pthread.h>

FRAME void left_leaf(void) { BURN(SLICE); }

#include "views_relay.h"

FRAME void *left_branch(void *unused) {
    pthread_setname_np(pthread_self(), "lefty");
    say_ready();
    for (;;)
        relay(left_leaf);
    return unused;
}

FRAME void right_branch(int zeros) {
    static char buffer[1 << 20];
    CHECK(read(zeros, buffer, sizeof buffer) > 0);
}

int main(void) {
    pthread_t thread;
    int zeros = open("/dev/zero", O_RDONLY);
    CHECK(pthread_create(&thread, NULL, left_branch, NULL) == 0);
    for (;;)
        right_branch(zeros);
}
