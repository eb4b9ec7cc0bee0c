//! What this process's capabilities allow.

use crate::ids::Pid;
use crate::record::procfs::Status;

pub const NO_PRIVILEGE: &str = "recording needs root (or CAP_BPF and CAP_PERFMON); run it with sudo";

const SYS_ADMIN: u64 = 1 << 21;
const PERFMON: u64 = 1 << 38;
const BPF: u64 = 1 << 39;
const CHECKPOINT_RESTORE: u64 = 1 << 40;

fn effective() -> u64 {
    Status::of(Pid::own()).ok().and_then(|status| status.capabilities("CapEff")).unwrap_or(0)
}

pub fn can_load_programs() -> bool {
    let held = effective();
    held & SYS_ADMIN != 0 || held & (BPF | PERFMON) == BPF | PERFMON
}

/// Whether `/proc/PID/map_files` opens, which is the only way to a deleted file.
pub fn can_open_mapped_files() -> bool {
    effective() & (SYS_ADMIN | CHECKPOINT_RESTORE) != 0
}
