/* Preloaded, it makes the kernel pose as one of Debian's that can freeze. */
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *names) {
    int status = syscall(SYS_uname, names);
    strcpy(names->release, "6.1.0-9-cloud-amd64");
    strcpy(names->version, "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)");
    return status;
}
