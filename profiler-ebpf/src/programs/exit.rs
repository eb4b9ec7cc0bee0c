//! Reports the CPU time of targets that end, from which the recorder knows how many samples to expect.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::RawTracePointContext;
use sampler_ebpf::records::{Freed, ThreadExit, kind};

use crate::helpers::{now_ns, read_kernel, send};
use crate::maps::{PROCESSES, config, entry};
use crate::task::{Task, current_pid};

/// A thread that loses its slot to another only keeps the CPU time that it had at its exit.
const ENDING_SLOTS: u32 = 1 << 12;

/// A target's thread between its exit and the freeing of its task, which by then has no id but that of
/// the outermost PID namespace.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ending {
    /// 0 in a free slot.
    outermost_id: u32,
    pid: u32,
    /// Tells the process from a later one with its pid.
    salt: u64,
    cpu_time_ns: u64,
    is_main_thread: u64,
}

#[map]
static ENDING: Array<Ending> = Array::with_max_entries(ENDING_SLOTS, 0);

#[inline(always)]
fn slot_of(outermost_id: u32) -> Option<&'static mut Ending> {
    entry(ENDING.get_ptr_mut(outermost_id % ENDING_SLOTS))
}

#[raw_tracepoint]
pub fn sched_process_exit(_: RawTracePointContext) -> u32 {
    let pid = current_pid();
    let Some(process) = entry(PROCESSES.get_ptr_mut(pid)) else { return 0 };
    let task = Task::current();
    let exit = ThreadExit {
        kind: kind::THREAD_EXIT,
        pid,
        time_ns: now_ns(),
        cpu_time_ns: task.cpu_time_ns(),
        earlier_threads_ns: task.dead_threads_cpu_time_ns(),
    };
    send(&exit, size_of::<ThreadExit>(), false);
    let ids = bpf_get_current_pid_tgid();
    let (outermost_id, is_main_thread) = (ids as u32, (ids as u32 == (ids >> 32) as u32).into());
    if let Some(slot) = slot_of(outermost_id) {
        *slot = Ending { outermost_id, pid, salt: process.salt, cpu_time_ns: exit.cpu_time_ns, is_main_thread };
    }
    0
}

/// Runs for every task of the recorder, and not in that task.
#[raw_tracepoint]
pub fn sched_process_free(context: RawTracePointContext) -> u32 {
    let task: u64 = context.arg(0);
    let outermost_id = read_kernel(task.wrapping_add(config!(offsets.task_tid).into()));
    let Some(slot) = slot_of(outermost_id).filter(|slot| slot.outermost_id == outermost_id) else { return 0 };
    let Ending { pid, salt, cpu_time_ns: at_exit_ns, is_main_thread, .. } = *slot;
    slot.outermost_id = 0;
    if entry(PROCESSES.get_ptr_mut(pid)).is_some_and(|process| process.salt == salt) {
        let signal: u64 = read_kernel(task.wrapping_add(config!(offsets.task_signal).into()));
        let cpu_time_ns: u64 = read_kernel(task.wrapping_add(config!(offsets.task_runtime).into()));
        let freed = Freed {
            kind: kind::FREED,
            pid,
            time_ns: now_ns(),
            cpu_time_ns,
            since_exit_ns: cpu_time_ns.saturating_sub(at_exit_ns),
            dead_threads_ns: read_kernel(signal.wrapping_add(config!(offsets.signal_runtime).into())),
            is_main_thread,
        };
        send(&freed, size_of::<Freed>(), false);
    }
    0
}
