//! What this process's capabilities allow.

use nix::sys::resource::{Resource, getrlimit};
use rustix::thread::{CapabilitySet as Cap, capabilities};

/// The kernel's default limit, in which the events' buffers fit.
const USUAL_LOCKED_BYTES: u64 = 8 << 20;

fn effective() -> Cap {
    capabilities(None).map_or(Cap::empty(), |sets| sets.effective)
}

/// Whether none of these capabilities is in effect.
fn lacks(any_of: Cap) -> bool {
    !effective().intersects(any_of)
}

pub fn can_load_programs() -> bool {
    !lacks(Cap::SYS_ADMIN) || effective().contains(Cap::BPF | Cap::PERFMON)
}

/// Root itself may lack capabilities, as in a container, and then sudo is no help.
fn how_to_get(capabilities: &str) -> String {
    if nix::unistd::geteuid().is_root() {
        format!("grant {capabilities}, which this root lacks (in a container, with --cap-add)")
    } else {
        format!("run it with sudo, or grant {capabilities}")
    }
}

/// At 1, Yama lets a user trace only descendants and those who allow it, at 2 it takes a capability, and at 3 nobody may.
pub fn yama_scope() -> u32 {
    crate::procfs::kernel_setting("yama/ptrace_scope").unwrap_or(0)
}

/// The error for a process that cannot load the programs.
pub fn no_privilege() -> String {
    let needed = [(Cap::BPF, "CAP_BPF"), (Cap::PERFMON, "CAP_PERFMON")];
    let missing: Vec<_> =
        needed.into_iter().filter(|&(capability, _)| lacks(capability)).map(|(_, name)| name).collect();
    format!("eBPF needs root (or CAP_BPF and CAP_PERFMON); {}", how_to_get(&missing.join(" and ")))
}

/// The cause and remedy, for when the kernel does not permit a perf event or its buffer.
pub fn why_events_are_forbidden() -> String {
    if lacks(Cap::PERFMON | Cap::SYS_ADMIN) {
        how_to_get("CAP_PERFMON")
    } else if lacks(Cap::SYS_ADMIN) && is_paranoid() {
        "kernel.perf_event_paranoid is above 2, so set it to 2, or grant CAP_SYS_ADMIN".to_owned()
    } else if lacks(Cap::IPC_LOCK) && !may_lock_enough() {
        "`ulimit -l` is low, so raise it to 8192, or grant CAP_IPC_LOCK".to_owned()
    } else if lacks(Cap::IPC_LOCK) {
        "if your other recordings have used up `ulimit -l`, grant CAP_IPC_LOCK; otherwise allow perf_event_open in the seccomp or security policy".to_owned()
    } else {
        "a seccomp or security policy forbids it, so allow perf_event_open there".to_owned()
    }
}

/// An agent's worker sets some capabilities aside on purpose, so only those that were never given count.
fn was_never_granted(any_of: Cap) -> bool {
    !capabilities(None).is_ok_and(|sets| sets.permitted.intersects(any_of))
}

pub fn lacks_ptrace() -> bool {
    was_never_granted(Cap::SYS_PTRACE)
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
        Obstacle::Deleted if was_never_granted(Cap::CHECKPOINT_RESTORE | Cap::SYS_ADMIN) => {
            Some("CAP_CHECKPOINT_RESTORE")
        }
        _ => was_never_granted(Cap::DAC_READ_SEARCH | Cap::DAC_OVERRIDE).then_some("CAP_DAC_READ_SEARCH"),
    };
    name.map(how_to_get)
}

fn may_lock_enough() -> bool {
    getrlimit(Resource::RLIMIT_MEMLOCK).is_ok_and(|(limit, _)| limit >= USUAL_LOCKED_BYTES)
}

/// Levels above 2 are a patch of Debian's, which is older than CAP_PERFMON.
pub fn is_paranoid() -> bool {
    crate::procfs::kernel_setting::<i32>("perf_event_paranoid") > Some(2)
}

/// What a recording can start without, and this process lacks: each loss, with its remedy.
pub fn shortfalls() -> Vec<&'static str> {
    let shortfalls = [
        (
            lacks(Cap::SYS_ADMIN) && is_paranoid(),
            "kernel.perf_event_paranoid is above 2, which may forbid all events; set it to 2, or grant CAP_SYS_ADMIN",
        ),
        (lacks(Cap::SYS_PTRACE), "other users' processes cannot be read; grant CAP_SYS_PTRACE"),
        (
            lacks(Cap::DAC_READ_SEARCH | Cap::DAC_OVERRIDE),
            "other users' private and deleted files cannot be read; grant CAP_DAC_READ_SEARCH",
        ),
        // `/proc/PID/map_files` is the only way to them.
        (lacks(Cap::CHECKPOINT_RESTORE | Cap::SYS_ADMIN), "deleted files cannot be read; grant CAP_CHECKPOINT_RESTORE"),
        (
            lacks(Cap::IPC_LOCK) && !may_lock_enough(),
            "events may be refused, since `ulimit -l` is low; raise it to 8192, or grant CAP_IPC_LOCK",
        ),
        (lacks(Cap::SYS_NICE), "samples may be lost while the CPUs are crowded; grant CAP_SYS_NICE"),
    ];
    shortfalls.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}
