//! The sources of samples, and the perf events that trigger them.

mod backend;
mod cpu;
pub mod ebpf;
pub mod events;
mod kernel_symbols;
mod memory;
mod options;
pub mod perf;
pub mod perf_data;
mod priority;
pub mod ptrace;
mod relay;

use std::fs;

use anyhow::Result;
use sampler_ebpf::config::CLIENT_NAMES;
use sampler_record::Recorder;
use sampler_record::access::without_deleted_mark;
use sampler_system::ids::Pid;
use sampler_system::procfs;

pub use self::backend::{Backend, has_interpreter};
use self::events::Plan;
pub use self::options::{DEFAULT_DEPTH, RecordOptions, Target, process_of};

/// Returns once samples are flowing. `plan` is that of `options`.
pub fn start(options: &RecordOptions, plan: Plan) -> Result<Recorder> {
    match options.backend {
        Backend::Auto | Backend::Ebpf => ebpf::start(options, plan),
        Backend::Perf => perf::start(options, plan),
        Backend::Ptrace => ptrace::start(options, plan),
    }
}

fn left_out_warning(name: &[u8]) -> String {
    format!(
        "{} was left out, because you may not trace it (setuid, not dumpable, under a debugger, or kernel.yama.ptrace_scope); record with sudo to see it",
        String::from_utf8_lossy(name)
    )
}

/// Both the name and the executable must match, since a script can have our name but runs its interpreter.
fn is_client(pid: Pid) -> bool {
    let is_ours = |name: &[u8]| CLIENT_NAMES.iter().any(|ours| ours.as_bytes() == name);
    is_ours(&procfs::name(pid))
        && fs::read_link(procfs::path_of(pid).join("exe"))
            .ok()
            .is_none_or(|file| is_ours(without_deleted_mark(&file).file_name().unwrap_or_default().as_encoded_bytes()))
}
