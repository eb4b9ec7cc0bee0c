//! Follows targets through fork, exec and the reuse of their addresses.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use sampler_ebpf::config::scope;
use sampler_ebpf::records::{Unmapped, kind};
use sampler_ebpf::tables::Process;
use sampler_walker::mix;

use crate::guard;
use crate::helpers::{count, count_lost, count_taken, now_ns, read_kernel, send};
use crate::maps::{CGROUP, PROCESSES, SPACES, config, entry};
use crate::native::mapping_before;
use crate::task::{Task, current_pid, pid_of};

/// The current process, if it is a target.
#[inline(always)]
fn target(pid: u32, event: u8) -> Option<&'static mut Process> {
    let scope = config!(scope);
    if scope < scope::CGROUP {
        return entry(PROCESSES.get_ptr_mut(pid));
    }
    if pid == 0 || (scope == scope::CGROUP && CGROUP.current_task_under_cgroup(0) != Ok(true)) {
        return None;
    }
    if PROCESSES.get_ptr_mut(pid).is_none() {
        let process = new_program(pid, 0);
        if PROCESSES.insert(pid, process, BPF_NOEXIST.into()).is_err() && PROCESSES.get_ptr_mut(pid).is_none() {
            count_taken(event);
            count_lost(event);
        }
    }
    entry(PROCESSES.get_ptr_mut(pid))
}

/// The current process, if it is a target whose current thread is to be sampled.
#[inline(always)]
pub fn sampled(pid: u32, event: u8) -> Option<&'static mut Process> {
    target(pid, event).filter(|process| process.dormant == 0 && guard::admits(Task::current(), pid, process))
}

/// As [`sampled`], for a thread that is not necessarily the current one, of a process that is already known.
#[inline(always)]
pub fn followed(task: Task, pid: u32) -> Option<&'static mut Process> {
    entry(PROCESSES.get_ptr_mut(pid)).filter(|process| process.dormant == 0 && guard::admits(task, pid, process))
}

#[inline(always)]
fn new_program(pid: u32, is_listed: u16) -> Process {
    let now = now_ns();
    Process { exec_ns: now, changed_ns: now, salt: mix(now, pid.into()), dormant: 0, is_listed, recycles_code: 0 }
}

#[raw_tracepoint]
pub fn sched_process_fork(context: RawTracePointContext) -> u32 {
    let (parent, child) = (current_pid(), pid_of(context.arg(1)));
    if child == parent {
        return 0;
    }
    // The pid may have been a target's before.
    if PROCESSES.get_ptr_mut(child).is_some() {
        let _ = PROCESSES.remove(child);
        let _ = SPACES.remove(child);
    }
    let Some(process) = entry(PROCESSES.get_ptr_mut(parent)) else { return 0 };
    if config!(scope) == scope::LISTED && process.dormant == 0 {
        return 0;
    }
    if PROCESSES.insert(child, Process { salt: mix(now_ns(), child.into()), is_listed: 0, ..*process }, 0).is_err() {
        count(|counters| &mut counters.lost_processes);
    } else if let Some(space) = entry(SPACES.get_ptr_mut(parent)) {
        let _ = SPACES.insert(child, *space, 0);
    }
    0
}

#[raw_tracepoint]
pub fn sched_process_exec(_: RawTracePointContext) -> u32 {
    let pid = current_pid();
    if let Some(process) = entry(PROCESSES.get_ptr_mut(pid)) {
        *process = new_program(pid, process.is_listed | process.dormant);
        guard::admits(Task::current(), pid, process);
    }
    0
}

/// Runs when `mmap` picks an address. Nothing reports `munmap`, but a stale mapping does no harm
/// until its range is given out again: here, before any new code in it can run.
#[raw_tracepoint]
pub fn vm_unmapped_area(context: RawTracePointContext) -> u32 {
    let pid = current_pid();
    let Some(process) = entry(PROCESSES.get_ptr_mut(pid)) else { return 0 };
    let Some(space) = entry(SPACES.get_ptr_mut(pid)) else { return 0 };
    let start: u64 = context.arg(0);
    let length: u64 = read_kernel(context.arg::<u64>(1).wrapping_add(config!(offsets.unmapped_area_length).into()));
    let end = start.wrapping_add(length);
    if space.as_of_ns >= process.exec_ns
        && (start as i64) > 0
        && let Some(mapping) = mapping_before(space, end.wrapping_sub(1))
        && mapping.generation == space.generation
        && mapping.start < end
        && start < mapping.end
    {
        process.changed_ns = now_ns();
        let unmapped = Unmapped { kind: kind::UNMAPPED, pid, time_ns: process.changed_ns, start, end };
        send(&unmapped, size_of::<Unmapped>(), true);
    }
    0
}
