//! What this process's capabilities allow.

use nix::sys::resource::{Resource, getrlimit};

use crate::ids::Pid;
use crate::record::procfs::Status;

pub const NO_PRIVILEGE: &str = "recording needs root (or CAP_BPF and CAP_PERFMON); run it with sudo";

const DAC_OVERRIDE: u64 = 1 << 1;
const DAC_READ_SEARCH: u64 = 1 << 2;
const IPC_LOCK: u64 = 1 << 14;
const SYS_PTRACE: u64 = 1 << 19;
const SYS_ADMIN: u64 = 1 << 21;
const SYS_NICE: u64 = 1 << 23;
const PERFMON: u64 = 1 << 38;
const BPF: u64 = 1 << 39;
const CHECKPOINT_RESTORE: u64 = 1 << 40;

/// The kernel's default limit, in which the events' buffers fit.
const USUAL_LOCKED_BYTES: u64 = 8 << 20;

fn effective() -> u64 {
    Status::of(Pid::own()).ok().and_then(|status| status.capabilities("CapEff")).unwrap_or(0)
}

pub fn can_load_programs() -> bool {
    let held = effective();
    held & SYS_ADMIN != 0 || held & (BPF | PERFMON) == BPF | PERFMON
}

/// What a recording can start without, and this process lacks: each loss, with its remedy.
pub fn shortfalls() -> Vec<&'static str> {
    let held = effective();
    let lacks = |any_of: u64| held & any_of == 0;
    let may_lock_enough = getrlimit(Resource::RLIMIT_MEMLOCK).is_ok_and(|(limit, _)| limit >= USUAL_LOCKED_BYTES);
    let paranoia = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    let shortfalls = [
        // Levels above 2 are a patch of Debian's, which is older than CAP_PERFMON.
        (
            lacks(SYS_ADMIN) && paranoia.trim().parse().is_ok_and(|level: i32| level > 2),
            "kernel.perf_event_paranoid is above 2, which may forbid all events; set it to 2, or grant CAP_SYS_ADMIN",
        ),
        (lacks(SYS_PTRACE), "other users' processes cannot be read; grant CAP_SYS_PTRACE"),
        (
            lacks(DAC_READ_SEARCH | DAC_OVERRIDE),
            "other users' private and deleted files cannot be read; grant CAP_DAC_READ_SEARCH",
        ),
        // `/proc/PID/map_files` is the only way to them.
        (lacks(CHECKPOINT_RESTORE | SYS_ADMIN), "deleted files cannot be read; grant CAP_CHECKPOINT_RESTORE"),
        (
            lacks(IPC_LOCK) && !may_lock_enough,
            "events may be refused, since `ulimit -l` is low; raise it to 8192, or grant CAP_IPC_LOCK",
        ),
        (lacks(SYS_NICE), "samples may be lost while the CPUs are crowded; grant CAP_SYS_NICE"),
    ];
    shortfalls.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}
