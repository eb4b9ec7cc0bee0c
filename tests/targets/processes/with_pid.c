/* with_pid PID PROGRAM ARGUMENT...: runs the program as a child with that pid, which must be free. */
#include "target.h"
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
    pid_t wanted = atoi(argv[1]);
    struct clone_args arguments = {
        .exit_signal = SIGCHLD,
        .set_tid = (uintptr_t)&wanted,
        .set_tid_size = 1,
    };
    long child = syscall(SYS_clone3, &arguments, sizeof arguments);
    if (child == 0)
        CHECK(execv(argv[2], argv + 2) == 0);
    int status;
    CHECK(child == wanted && waitpid(child, &status, 0) == child);
    return status != 0;
}
