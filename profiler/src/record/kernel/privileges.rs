//! What this process's capabilities allow.

use std::sync::LazyLock;

use nix::sys::resource::{Resource, getrlimit};

use crate::ids::Pid;
use crate::record::procfs::Status;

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

/// Root itself may lack capabilities, as in a container, and then sudo is no help.
fn how_to_get(capabilities: &str) -> String {
    if nix::unistd::geteuid().is_root() {
        format!("grant {capabilities}, which this root lacks (in a container, with --cap-add)")
    } else {
        format!("run it with sudo, or grant {capabilities}")
    }
}

/// The error for a process that cannot load the programs.
pub fn no_privilege() -> String {
    let needed = [(BPF, "CAP_BPF"), (PERFMON, "CAP_PERFMON")];
    let missing: Vec<_> = needed.into_iter().filter(|(bit, _)| effective() & bit == 0).map(|(_, name)| name).collect();
    format!("recording needs root (or CAP_BPF and CAP_PERFMON); {}", how_to_get(&missing.join(" and ")))
}

/// The cause and remedy, for when the kernel does not permit a perf event or its buffer.
pub fn why_events_are_forbidden() -> String {
    let held = effective();
    if held & (PERFMON | SYS_ADMIN) == 0 {
        how_to_get("CAP_PERFMON")
    } else if held & SYS_ADMIN == 0 && is_paranoid() {
        "kernel.perf_event_paranoid is above 2, so set it to 2, or grant CAP_SYS_ADMIN".to_owned()
    } else if held & IPC_LOCK == 0 && !may_lock_enough() {
        "`ulimit -l` is low, so raise it to 8192, or grant CAP_IPC_LOCK".to_owned()
    } else if held & IPC_LOCK == 0 {
        "if your other recordings have used up `ulimit -l`, grant CAP_IPC_LOCK; otherwise allow perf_event_open in the seccomp or security policy".to_owned()
    } else {
        "a seccomp or security policy forbids it, so allow perf_event_open there".to_owned()
    }
}

/// An agent's worker sets some capabilities aside on purpose, so only those that were never given count.
fn was_never_granted(any_of: u64) -> bool {
    static PERMITTED: LazyLock<u64> =
        LazyLock::new(|| Status::of(Pid::own()).ok().and_then(|status| status.capabilities("CapPrm")).unwrap_or(0));
    *PERMITTED & any_of == 0
}

pub fn lacks_ptrace() -> bool {
    was_never_granted(SYS_PTRACE)
}

/// What stands between this process and a file that a target maps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    OtherUser,
    Permissions,
    Deleted,
}

/// `None` if no capability is missing for that.
pub fn how_to_pass(obstacle: Obstacle) -> Option<String> {
    let name = match obstacle {
        Obstacle::OtherUser => lacks_ptrace().then_some("CAP_SYS_PTRACE"),
        Obstacle::Deleted if was_never_granted(CHECKPOINT_RESTORE | SYS_ADMIN) => Some("CAP_CHECKPOINT_RESTORE"),
        _ => was_never_granted(DAC_READ_SEARCH | DAC_OVERRIDE).then_some("CAP_DAC_READ_SEARCH"),
    };
    name.map(how_to_get)
}

fn may_lock_enough() -> bool {
    getrlimit(Resource::RLIMIT_MEMLOCK).is_ok_and(|(limit, _)| limit >= USUAL_LOCKED_BYTES)
}

/// Levels above 2 are a patch of Debian's, which is older than CAP_PERFMON.
fn is_paranoid() -> bool {
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    level.trim().parse().is_ok_and(|level: i32| level > 2)
}

/// What a recording can start without, and this process lacks: each loss, with its remedy.
pub fn shortfalls() -> Vec<&'static str> {
    let held = effective();
    let lacks = |any_of: u64| held & any_of == 0;
    let shortfalls = [
        (
            lacks(SYS_ADMIN) && is_paranoid(),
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
            lacks(IPC_LOCK) && !may_lock_enough(),
            "events may be refused, since `ulimit -l` is low; raise it to 8192, or grant CAP_IPC_LOCK",
        ),
        (lacks(SYS_NICE), "samples may be lost while the CPUs are crowded; grant CAP_SYS_NICE"),
    ];
    shortfalls.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}
