/* Does what a careless tracer would disturb, and ends with status 99 if it was. */
#define _GNU_SOURCE 1
#include "../target.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>

static volatile int received;

static void receive(int number, siginfo_t *details, void *context) {
    CHECK(details->si_value.sival_int == received++);
}

/* Real-time signals are queued, so each must arrive once and in order. */
static void signals(void) {
    sigaction(SIGRTMIN + 3, &(struct sigaction){.sa_sigaction = receive, .sa_flags = SA_SIGINFO}, NULL);
    for (int sent = 0; sent < 200000; sent++) {
        CHECK(sigqueue(getpid(), SIGRTMIN + 3, (union sigval){.sival_int = sent}) == 0);
        CHECK(received == sent + 1);
    }
}

/* Neither call starts again by itself after a stop. */
static void waits(void) {
    int poll = epoll_create1(0);
    sigset_t none;
    sigemptyset(&none);
    for (int round = 0; round < 5000; round++) {
        BURN(SLICE / 50);
        CHECK(epoll_pwait2(poll, &(struct epoll_event){0}, 1, &(struct timespec){0, 20000}, NULL) == 0);
        BURN(SLICE / 50);
        CHECK(sigtimedwait(&none, NULL, &(struct timespec){0, 20000}) < 0 && errno == EAGAIN);
    }
}

static void await_status(pid_t child, int wanted) {
    int status;
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFEXITED(status) && WEXITSTATUS(status) == wanted);
}

enum { AS_ROOT = 7, AS_USER };

static char **successor;

static void *start_successor(void *unused) {
    BURN_MS(24);
    execv(successor[0], successor);
    _exit(99);
}

/* Long arguments make an exec slow, so that samples fall into it. The main thread starts a set-uid program, and any
   other an ordinary one. */
static void execs(char *ordinary) {
    static char filler[100000];
    memset(filler, 'x', sizeof filler - 1);
    successor = (char *[]){NULL, "who", filler, filler, filler, filler, filler, filler, filler, filler, NULL};
    for (int round = 0; round < 60; round++) {
        int by_main_thread = round % 3;
        successor[0] = by_main_thread ? "./privileged" : ordinary;
        pid_t child = fork();
        if (child == 0 && by_main_thread) start_successor(NULL);
        if (child == 0 && pthread_create(&(pthread_t){0}, NULL, start_successor, NULL) == 0)
            for (;;) {}
        await_status(child, by_main_thread ? AS_ROOT : AS_USER);
    }
}

/* The child must stay stopped, and its parent must hear of that. */
static void job_control(void) {
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        for (;;) {}
    }
    clockid_t clock;
    CHECK(clock_getcpuclockid(child, &clock) == 0);
    for (int round = 0; round < 100; round++) {
        int status;
        struct timespec before, after;
        usleep(3000);
        CHECK(kill(child, SIGSTOP) == 0 && waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
        clock_gettime(clock, &before);
        usleep(5000);
        clock_gettime(clock, &after);
        CHECK((after.tv_sec - before.tv_sec) * 1e3 + (after.tv_nsec - before.tv_nsec) / 1e6 < 2);
        CHECK(kill(child, SIGCONT) == 0 && waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
    }
    kill(child, SIGKILL);
}

int main(int count, char **arguments) {
    alarm(120);
    if (strcmp(arguments[1], "who") == 0) return count != 10 || !getenv("HOME") ? 99 : geteuid() ? AS_USER : AS_ROOT;
    if (strcmp(arguments[1], "signals") == 0) signals();
    if (strcmp(arguments[1], "waits") == 0) waits();
    if (strcmp(arguments[1], "execs") == 0) execs(arguments[0]);
    if (strcmp(arguments[1], "job_control") == 0) job_control();
    return 42;
}
