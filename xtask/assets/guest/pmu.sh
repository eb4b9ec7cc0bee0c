# The recordings of the guest with a simulated PMU, which src/vm/pmu_checks.rs judges.
# CPU 2 sends the NMIs, and runs nothing else.

pmu=/sys/module/fake_pmu/parameters
addresses=$(grep -E ' (perf_(event_overflow|sample_event_took|callchain)|entry_SYSCALL_64(_after_hwframe)?)$' /proc/kallsyms |
    awk '{ print $3 "_at=0x" $1 }')

# load_pmu PARAMETER...
load_pmu() {
    [ ! -d $pmu ] || rmmod fake_pmu
    insmod /fake_pmu.ko $addresses "$@"
}

before_check() {
    load_pmu
}

# by_pid SECONDS ARGUMENT...: also keeps the PMU's own tally of the target's samples.
by_pid() {
    seconds=$1
    shift
    echo "$target" >$pmu/watched
    echo 0 >$pmu/tally
    record --duration "$seconds" --pid "$target" "$@"
    cat $pmu/tally | tee "$check.tally"
}

# stepping COMMAND...: QEMU takes an NMI only between its blocks of code. While the command's recording
# runs, each instruction is a block, so that an NMI can land anywhere. That is too slow to start with.
stepping() {
    "$@" | while read -r line; do
        echo "$line"
        case $line in Recording*) echo on >/dev/ttyS2 ;; esac
    done
    echo off >/dev/ttyS2
}

# The README's command as it stands, on a terminal, and the same target on the CPU clock.
# Both record at once, since the speed of emulated code varies from one moment to the next.
by_default_and_by_clock() {
    mkdir "/tmp/$check"
    check=$check-clock record -e cpu-clock --duration 10 --pid "$target" &
    by_clock=$!
    attempt sh -c "cd /tmp/$check && sampler --pid $target --duration 10 >/dev/console"
    sampler report "/tmp/$check"/*.pb.gz -o "$check.folded" -o "$check.totals.json"
    wait "$by_clock"
}

# The input repeats, so that both recordings see the same work, but not within the dictionary's reach.
check_xz() {
    head -c 1400000 /usr/bin/python3 | tail -c 400000 >/tmp/text
    mkfifo /tmp/endless
    while cat /tmp/text; do :; done >/tmp/endless 2>/dev/null &
    start sh -c 'echo ready; exec /usr/bin/xz --lzma2=preset=6,dict=256KiB </tmp/endless >/dev/null'
    by_default_and_by_clock
}

check_python() {
    start python3 -S /app/split.py
    by_default_and_by_clock
}

check_python_callback() {
    start python3 -S /app/callback.py
    by_pid 16
}

check_syscalls() {
    start syscalls
    by_pid 4
}

check_any_instruction() {
    start syscalls int80
    stepping by_pid 6 -c 2e7
}

check_precise() {
    start syscalls
    by_pid 4 -e cycles:p
}

check_skid() {
    echo 6 >$pmu/skid
    start syscalls
    by_pid 4
}

check_pebs() {
    echo 6 >$pmu/skid
    start syscalls
    by_pid 4 -e cycles:pp
}

check_ibs() {
    echo 6 >$pmu/skid
    start syscalls
    by_pid 4 -e ibs_op//
}

check_pingpong() {
    start taskset 1 pingpong
    by_pid 5
}

check_pingpong_apart() {
    start pingpong
    taskset -p 1 "$target"
    taskset -p 2 $(pidof pong)
    by_pid 5
}

check_sleepers() {
    start sleepers
    by_pid 24 -c 3e6
}

# One timer sends both CPUs' NMIs, so they often come together.
check_two_cpus() {
    cp /bin/split /tmp/bystander
    start taskset 1 /tmp/bystander
    start taskset 2 split
    record_windows --duration 4 --all
}

# The kernel chooses these periods, so each overflow is a sample.
check_taken() {
    start split
    by_pid 4 -F 499
}

check_periodic() {
    start periodic 300
    by_pid 8
}

check_preset() {
    start split
    by_pid 5 --preset branch
}

check_multiplexed() {
    echo 1 >$pmu/counters
    start split
    by_pid 6 -e cycles -e instructions/period=20000000/
}

check_with_software_events() {
    start shares 1000
    by_pid 4 --mode wall -e cycles -e page-faults --show cycles
}

check_per_task() {
    record --per-task -e r003c -e cycles:u -- /bin/split 3000
}

check_agent() {
    record_as_user "-- /bin/split 3000"
}

# The counters stand still during an NMI, and one that copies a stack is long. So both events are sampled at the
# same rate, and lose the same share of their turns.
check_perf_backend() {
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    echo 1 >$pmu/counters
    attempt su user -c "sampler -o $check.folded -o $check.totals.json \
        -e cycles/period=6000000/ -e instructions/period=12000000/ -- /bin/split 8000"
}

# Each visit is 0.4 of a period. Each event is another try.
check_short() {
    record $(for name in a b c d e f; do echo "-e cycles/period=300000000,name=$name/"; done) -- /bin/tour 40 0 1 3 4 5 6 7
}

# Each CPU is left with most of a period.
check_idle_cpus() {
    record -e instructions/period=600000000/ -- /bin/tour 180 0 1 3 4 5 6 7
}

check_hybrid() {
    load_pmu hybrid=1
    record -- /bin/tour 1000 0 1
}

check_hybrid_per_task() {
    load_pmu hybrid=1
    record --per-task -e cycles -e cpu_atom/cycles/ -- /bin/tour 1000 0 1
}

check_throttled() {
    start split
    lowering_cap_to 500 by_pid 4 -c 3e6
}

check_low_cap() {
    start split
    echo 500 >$cap
    by_pid 4 -e cycles -e instructions
}

check_lowest_cap() {
    start split
    echo 250 >$cap
    by_pid 6
}

# The PMU tells the kernel that its NMIs are slow, and the kernel itself lowers the cap.
check_lowered_cap() {
    start split
    by_pid 6 | while read -r line; do
        echo "$line"
        case $line in Recording*) echo 1 >$pmu/slowdown && echo 1 >/proc/sys/kernel/perf_cpu_time_max_percent ;; esac
    done
    echo 25 >/proc/sys/kernel/perf_cpu_time_max_percent
}

check_lowered_cap_per_task() {
    lowering_cap_to 500 record --per-task -- /bin/split 4000
}
