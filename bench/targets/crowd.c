/* Keeps many threads or processes busy: crowd threads|processes COUNT */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int gate[2];

static void *work(void *unused) {
    char byte;
    /* All wait until the last one exists, or making them would take minutes. */
    if (read(gate[0], &byte, 1) != 1) return unused;
    for (volatile long turn = 0;; turn++)
        if (turn % 200000 == 0) usleep(500000);
}

int main(int count, char **arguments) {
    if (count != 3 || pipe(gate)) return 2;
    int members = atoi(arguments[2]);
    for (int member = 0; member < members; member++) {
        pthread_t thread;
        if (arguments[1][0] == 't') pthread_create(&thread, NULL, work, NULL);
        else if (fork() == 0) work(NULL);
    }
    for (int member = 0; member < members; member++)
        if (write(gate[1], "", 1) != 1) return 1;
    puts("ready");
    fflush(stdout);
    pause();
}
