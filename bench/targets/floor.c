/* Runs an empty eBPF program on each CPU's clock until it is killed: floor HZ */
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (count != 2) return 2;
    struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    static union bpf_attr load;
    load.prog_type = BPF_PROG_TYPE_PERF_EVENT;
    load.insn_cnt = 2;
    load.insns = (unsigned long)return_zero;
    load.license = (unsigned long)"Dual MIT/GPL";
    long program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    struct perf_event_attr clock = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof clock,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .exclude_idle = 1,
        .sample_period = 1000000000 / atoi(arguments[1]),
    };
    for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) {
        long event = syscall(SYS_perf_event_open, &clock, -1, cpu, -1, 0);
        if (program < 0 || event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program)) return perror("floor"), 1;
    }
    pause();
}
