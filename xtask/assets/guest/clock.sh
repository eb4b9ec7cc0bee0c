# The recordings of a guest with no PMU, which src/vm/clock_checks.rs judges.

# Long enough that the samples from before the kernel has its tables are few, on a slow host too.
by_pid() {
    record "$@" -F 499 --duration 5 --pid "$target"
}

check_attach() {
    start_beside_bystander
    by_pid
}

check_per_task() {
    start_beside_bystander
    by_pid --per-task
}

check_cgroup() {
    start_beside_bystander
    mkdir -p /sys/fs/cgroup/service/worker
    echo "$target" >/sys/fs/cgroup/service/worker/cgroup.procs
    record -F 499 --duration 3 --cgroup /sys/fs/cgroup/service
}

check_all() {
    start_beside_bystander
    record -F 499 --duration 3 --all
}

check_windows() {
    start_beside_bystander
    record_windows -F 499 --duration 3 --all
}

check_launch() {
    record -F 499 -- /bin/split 2000
}

# Long enough that the samples from before the first tables are few, also on a slow host.
check_python() {
    start python3 -S /app/callback.py
    record -F 299 --duration 10 --pid "$target"
}

# An emulated walk of this depth takes milliseconds.
check_deep() {
    start deep
    record -F 99 --duration 4 --pid "$target"
}

check_fork_exec() {
    record -F 499 -- /bin/fork_exec /bin/split 1000
}

# An emulated clock that is late by a whole period skips a sample, so the period is long.
check_wall() {
    start shares 1000
    record --mode wall -F 99 --duration 4 --pid "$target"
}

check_blocked() {
    start python3 -S /app/blocked.py
    record --mode off-cpu --duration 1 --pid "$target"
}

# An emulated trap is slow.
check_memory() {
    record --mode memory --max-overhead 100 -- /bin/sizes
}

check_faults() {
    record -F 99 -e cpu-clock -e page-faults/period=100/ --show page-faults -- /bin/faults
}

# Wall time makes the kernel verify the guard in every program.
check_agent() {
    cp /bin/split /tmp/setuid
    cp /bin/split /tmp/unreadable
    chmod 4755 /tmp/setuid
    chmod 711 /tmp/unreadable
    record_as_user "--mode wall -F 499 -e cpu-clock --show cpu-clock -- \
        sh -c '/tmp/setuid 500 && /tmp/unreadable 500 && /bin/split 2000'"
}

# The static build, in a root that holds nothing else but the kernel's file systems.
check_static() {
    for folder in proc sys results; do
        mkdir /bare/$folder
        mount -o bind /$folder /bare/$folder
    done
    start split
    attempt chroot /bare /sampler -o /results/static.folded -o /results/static.totals.json \
        -F 499 --duration 8 --pid "$target"
}

# The least capabilities. Debian's kernels start at a level that refuses events to all but CAP_SYS_ADMIN.
check_capabilities() {
    as_user="/usr/bin/setpriv --reuid=1000 --regid=1000 --clear-groups"
    start $as_user split
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    # Before Linux 5.11, the maps count against this limit.
    attempt sh -c 'ulimit -l 65536 && exec "$@"' sh $as_user --inh-caps=+bpf,+perfmon --ambient-caps=+bpf,+perfmon \
        sampler -o capabilities.folded -o capabilities.totals.json -F 499 --duration 3 --pid "$target"
}

# The DaemonSet's capabilities, at the level that Ubuntu starts with. It forbids what Debian's 3 does.
check_daemonset() {
    start_beside_bystander
    echo 4 >/proc/sys/kernel/perf_event_paranoid
    attempt /usr/bin/setpriv --inh-caps=-all --bounding-set="-all,$(cat /capabilities)" \
        sampler -o /tmp/daemonset.folded -o /tmp/daemonset.totals.json -F 499 --duration 3 --all
    mv /tmp/daemonset.* .
}

# With the settings of Ubuntu.
check_unprivileged() {
    echo 3 >/proc/sys/kernel/perf_event_paranoid
    echo 1 >/proc/sys/kernel/yama/ptrace_scope
    as_user="/usr/bin/setpriv --reuid=1000 --regid=1000 --clear-groups"
    start $as_user split
    check=not-a-child attempt $as_user sampler -o not-a-child.folded --duration 1 --pid "$target"
    kill "$target"
    attempt $as_user sampler -o "$check.folded" -o "$check.totals.json" -F 299 -- /bin/split 10000
    echo 0 >/proc/sys/kernel/yama/ptrace_scope
}

# The new cap is about one sample for each tick.
check_throttled() {
    start split
    lowering_cap_to 250 record -F 999 --duration 3 --pid "$target"
}

check_throttled_perf() {
    start split
    lowering_cap_to 250 record --backend perf -F 999 --duration 3 --pid "$target"
}

check_low_cap() {
    start split
    echo 250 >$cap
    record --duration 5 --pid "$target"
}

check_lowered_cap() {
    start split
    lowering_cap_to 500 record --duration 4 --pid "$target"
}

# A read passes through more than three kernel functions.
check_low_kernel_depth() {
    start python3 -S /app/blocked.py
    echo 3 >/proc/sys/kernel/perf_event_max_stack
    record --mode off-cpu --duration 1 --pid "$target"
    echo 127 >/proc/sys/kernel/perf_event_max_stack
}

check_unsafe_kernel() {
    old="env LD_PRELOAD=/app/old_uname.so"
    check=refused attempt $old sampler --backend ebpf -o refused.folded -- /bin/split 100
    check=doctor attempt $old sampler doctor
    start split
    attempt $old SAMPLER_KERNEL_IS_PATCHED=1 sampler -o "$check.folded" -o "$check.totals.json" \
        -F 499 --duration 3 --pid "$target"
}

check_offline_cpu() {
    echo 0 >/sys/devices/system/cpu/cpu1/online || return
    start split
    by_pid
}
