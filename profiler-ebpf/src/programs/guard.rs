//! Stops following the processes that the recording's owner may not trace, and our own clients.

use sampler_ebpf::config::CLIENT_NAMES;
use sampler_ebpf::records::{Dropped, kind};
use sampler_ebpf::tables::Process;

use crate::helpers::{count, now_ns, read_kernel, read_kernel_name, send};
use crate::maps::{PROCESSES, SPACES, config};
use crate::task::Task;

/// Whether a target's thread may be looked at. If not, its process is dropped for good.
#[inline(always)]
pub fn admits(task: Task, pid: u32, process: &Process) -> bool {
    let is_refused = config!(guard.has_owner) != 0 && !is_owners(task.address());
    let is_client = config!(guard.leaves_out_clients) != 0 && process.is_listed == 0 && is_client(task.address());
    // A thread that is ending, or is between two programs, may only seem not to be dumpable.
    if (is_refused || is_client) && task.has_program() && PROCESSES.remove(pid).is_ok() {
        let _ = SPACES.remove(pid);
        if is_refused {
            count(|counters| &mut counters.refused_processes);
        }
        let cpu_time_ns = task.cpu_time_ns().wrapping_add(task.dead_threads_cpu_time_ns());
        send(&Dropped { kind: kind::DROPPED, pid, time_ns: now_ns(), cpu_time_ns }, size_of::<Dropped>(), true);
    }
    !is_refused && !is_client
}

/// A member of the kernel's structure at this address, or zero if that is null.
macro_rules! member {
    ($structure:expr, $($offset:ident).+) => {
        read_kernel($structure.wrapping_add(config!($($offset).+).into()))
    };
}

/// The rule of `ptrace` for a caller with no privilege. A read that fails gives zero, which is
/// neither a namespace nor dumpable.
#[inline(never)]
fn is_owners(task: u64) -> bool {
    const DUMPABLE_BITS: u32 = 3;
    const DUMPABLE_BY_USER: u32 = 1;
    let credentials: u64 = member!(task, guard.owner_offsets.task_credentials);
    // Real, saved and effective.
    let ids: [[u32; 2]; 3] = member!(credentials, guard.owner_offsets.credentials_ids);
    let capabilities: [u32; 2] = member!(credentials, guard.owner_offsets.credentials_permitted);
    let namespace: u64 = member!(credentials, guard.owner_offsets.credentials_namespace);
    let inode: u32 = member!(namespace, guard.owner_offsets.namespace_inode);
    let holder: u64 = member!(task, guard.owner_offsets.task_dumpable_holder);
    let dumpable: u32 = member!(holder, guard.owner_offsets.holder_dumpable);
    let (user, group, allowed) = (config!(guard.user), config!(guard.group), config!(guard.capabilities));
    let differences = ids.iter().fold(0, |bits, id| bits | (id[0] ^ user) | (id[1] ^ group))
        | (capabilities[0] & !allowed[0])
        | (capabilities[1] & !allowed[1])
        | (inode ^ config!(guard.user_namespace))
        | ((dumpable & DUMPABLE_BITS) ^ DUMPABLE_BY_USER);
    differences == 0
}

/// Both the name and the executable must match, since a script can have our name but runs its interpreter.
#[inline(never)]
fn is_client(task: u64) -> bool {
    if !is_client_name(task.wrapping_add(config!(offsets.task_name).into())) {
        return false;
    }
    let memory: u64 = member!(task, offsets.task_mm);
    let file: u64 = member!(memory, guard.program_offsets.mm_file);
    let entry: u64 = member!(file, guard.program_offsets.file_entry);
    let name: u64 = member!(entry, guard.program_offsets.entry_name);
    name == 0 || is_client_name(name)
}

#[inline(always)]
fn is_client_name(address: u64) -> bool {
    const WORDS: [[u64; 2]; 2] = [words_of(CLIENT_NAMES[0]), words_of(CLIENT_NAMES[1])];
    let name = read_kernel_name(address);
    WORDS.iter().any(|words| (words[0] ^ name[0]) | (words[1] ^ name[1]) == 0)
}

const fn words_of(name: &str) -> [u64; 2] {
    let mut bytes = [0; 16];
    bytes.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
    let whole = u128::from_le_bytes(bytes);
    [whole as u64, (whole >> 64) as u64]
}
