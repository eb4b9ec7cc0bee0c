# The recordings of the arm64 guest, which src/vm/arm64_checks.rs judges. Its emulated PMU counts cycles, so the
# recordings that it shares with clock.sh are on cycles here.
. /clock.sh

check_defaults() {
    start python3 -S /app/split.py
    record --duration 16 --pid "$target"
}

# The first tables take this emulator long to build.
check_python() {
    start python3 -S /app/callback.py
    record -F 299 --duration 10 --pid "$target"
}

# With this variable, each call into libc goes through the dynamic linker's resolver.
check_lazy_binding() {
    start env LD_BIND_NOT=1 vdso
    record -F 499 --duration 3 --pid "$target"
}

check_frames() {
    start arm64_frames
    record -F 499 --duration 6 --pid "$target"
}

check_frames_clock() {
    start arm64_frames
    record -e cpu-clock -F 499 --duration 4 --pid "$target"
}

check_frames_perf() {
    record --backend perf -F 499 -- /bin/arm64_frames 25
}

check_frames_ptrace() {
    record --backend ptrace -F 199 -- /bin/arm64_frames 40
}

check_musl() {
    start /app/split
    by_pid
}

check_syscalls() {
    start syscalls
    record -e cpu_cycles -c 2e6 --duration 3 --pid "$target"
}

# The kernel learns a new program's thread pointer only when it leaves its CPU, which real-time priority puts off.
check_python_launch() {
    record -F 299 -- chrt -f 1 python3 -S -c 'import sys; sys.path.append("/app"); import workload; workload.spin_for(3)'
}

check_blocked_ptrace() {
    start python3 -S /app/blocked.py
    record --backend ptrace --mode wall --duration 2 --pid "$target"
}

# A thread waits for a mutex in a function that has no frame.
check_wall_ptrace() {
    start shares 1000
    record --backend ptrace --mode wall -F 99 --duration 4 --pid "$target"
}

# The target's status is 42 unless a stop has harmed it.
check_undisturbed() {
    record --backend ptrace -F 999 -- sh -c 'sensitive job_control; [ $? = 42 ]'
}

check_set_uid() {
    cp /bin/sensitive /tmp/privileged
    chmod 4755 /tmp/privileged
    attempt su user -c "cd /tmp && sampler -o /results/$check.folded -o /results/$check.totals.json \
        --backend ptrace -F 999 -- sh -c '/bin/sensitive execs; [ \$? = 42 ]'"
}

check_wheel() {
    attempt env PYTHONPATH=/wheel PATH="/wheel/bin:$PATH" python3 -S /app/traced.py "$check.pb.gz"
    sampler report "$check.pb.gz" -o "$check.folded" -o "$check.totals.json"
}
