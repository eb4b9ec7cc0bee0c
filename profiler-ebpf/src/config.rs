//! What the recorder tells the programs before they load. The verifier sees these as constants.

use bytemuck::{Pod, Zeroable};

/// Which processes are targets.
pub mod scope {
    /// Those that the recorder listed.
    pub const LISTED: u32 = 0;
    /// Those that the recorder listed, and every process that they fork.
    pub const DESCENDANTS: u32 = 1;
    pub const CGROUP: u32 = 2;
    pub const ALL: u32 = 3;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Config {
    pub scope: u32,
    pub max_depth: u32,
    /// The inode of the profiler's PID namespace, or 0 for the outermost one.
    pub pid_namespace: u32,
    pub ring_bytes: u32,
    /// One more than the highest CPU's number.
    pub cpu_slots: u32,
    /// Where the scratch spaces start for walks that can interrupt a software event's.
    pub first_nested_lane: u32,
    /// One allocation is sampled in this many bytes.
    pub sample_bytes: u32,
    pub offsets: KernelOffsets,
    pub guard: Guard,
}

/// Our own programs, which are often started by the process that they profile.
pub const CLIENT_NAMES: [&str; 2] = ["sampler", "strobeclient"];

/// Which targets are dropped. All zeros drops none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Guard {
    pub has_owner: u32,
    pub user: u32,
    pub group: u32,
    /// The low half first.
    pub capabilities: [u32; 2],
    pub user_namespace: u32,
    pub owner_offsets: OwnerOffsets,
    pub leaves_out_clients: u32,
    pub program_offsets: ProgramOffsets,
}

/// The way from a task to what `ptrace` checks.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct OwnerOffsets {
    pub task_credentials: u32,
    /// Three pairs of a user and a group.
    pub credentials_ids: u32,
    pub credentials_permitted: u32,
    pub credentials_namespace: u32,
    pub namespace_inode: u32,
    /// A pointer to the structure that says whether the task is dumpable.
    pub task_dumpable_holder: u32,
    pub holder_dumpable: u32,
}

/// The way from an address space to the name of its program's file.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ProgramOffsets {
    pub mm_file: u32,
    pub file_entry: u32,
    pub entry_name: u32,
}

/// Byte offsets into the running kernel's structures, from its BTF.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct KernelOffsets {
    pub task_mm: u32,
    pub task_tid: u32,
    pub task_tgid: u32,
    pub task_name: u32,
    pub task_on_cpu: u32,
    pub task_leader: u32,
    pub task_thread_pid: u32,
    pub task_thread_pointer: u32,
    /// Where the kernel clears the thread's id when it ends.
    pub task_id_address: u32,
    pub task_signal: u32,
    pub task_runtime: u32,
    pub task_signal_stack: u32,
    pub task_signal_stack_size: u32,
    pub task_state: u32,
    /// The task's kernel stack, and where in it the user's registers are.
    pub task_stack: u32,
    pub stack_saved_registers: u32,
    /// These two are 0 in a kernel without CPU quotas.
    pub task_run_queue: u32,
    pub run_queue_throttled_time: u32,
    pub signal_runtime: u32,
    pub mm_start_stack: u32,
    pub mm_end_code: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub namespace_inode: u32,
    pub unmapped_area_length: u32,
}
