/* Prints those of its arguments, each like prog_id:12 or map_id:34, that the kernel still has. */
#include "target.h"
#include <errno.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>

int main(int argc, char **argv) {
    for (int index = 1; index < argc; index++) {
        const char *name = argv[index];
        int command = name[0] == 'p'   ? BPF_PROG_GET_FD_BY_ID
                      : name[0] == 'm' ? BPF_MAP_GET_FD_BY_ID
                                       : BPF_LINK_GET_FD_BY_ID;
        union bpf_attr request;
        memset(&request, 0, sizeof request);
        request.start_id = atoi(strchr(name, ':') + 1);
        if (syscall(SYS_bpf, command, &request, sizeof request) >= 0)
            say(name);
        else
            CHECK(errno == ENOENT);
    }
    return 0;
}
