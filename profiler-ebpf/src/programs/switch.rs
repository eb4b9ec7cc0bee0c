//! Times each wait of a target's thread, walks those that `waits.rs` chooses, and finds the threads that
//! the recorder is to walk because they have not come back yet.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::{BPF_NOEXIST, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use bytemuck::Zeroable;
use sampler_ebpf::records::{Blocked, WAIT_EVENT, kind};
use sampler_ebpf::tables::Process;
use sampler_ebpf::waits::Wait;
use sampler_walker::mix;

use crate::helpers::{
    count, count_lost, count_taken, interrupt_self, now_ns, random, read_kernel, ring_used_bytes, send,
};
use crate::lifecycle;
use crate::maps::{PAUSED, RING, WAIT_SAMPLERS, WAITS, config, entry, opaque};
use crate::sample::{self, Cause};
use crate::task::{Task, current_address, current_pid, current_tid, pid_of, tid_of};

/// Runs in the thread that is leaving the CPU.
#[raw_tracepoint]
pub fn sched_switch(context: RawTracePointContext) -> u32 {
    end_wait(&context);
    begin_wait(&context);
    0
}

/// That of the thread that is about to run.
#[inline(always)]
fn end_wait(context: &RawTracePointContext) -> Option<()> {
    let wait = entry(WAITS.get_ptr_mut(context.arg::<u64>(2))).filter(|wait| wait.start_ns != 0)?;
    wait.throttled_ns = throttled_so_far(wait).wrapping_sub(wait.throttled_ns);
    wait.end_ns = now_ns();
    let chance = random();
    if wait.is_walked == 0 && !entry(WAIT_SAMPLERS.get_ptr_mut(0))?.walks_at_end(wait, chance) {
        wait.start_ns = 0;
    } else if wait.is_walked != 0 || !interrupt_self(context.as_ptr()) {
        report_end(wait);
    }
    Some(())
}

/// Runs at the end of each interrupt that a CPU has sent itself. The one that [`end_wait`] asks for comes as
/// soon as the switch is over, when the thread has its own memory back and is still inside the scheduler.
#[raw_tracepoint]
pub fn walk_ended_wait(context: RawTracePointContext) -> u32 {
    let Some(wait) = entry(WAITS.get_ptr_mut(current_address())).filter(|wait| wait.start_ns != 0 && wait.end_ns != 0)
    else {
        return 0;
    };
    // The last of the ring is kept for the waits' times, which matter more than their stacks.
    if ring_used_bytes() < u64::from(config!(ring_bytes) / 8 * 7)
        && wait.position == position_of(Task::current())
        && let Some(process) = lifecycle::followed(Task::current(), opaque(&wait.pid))
    {
        walk(&context, wait, now_ns(), process);
    }
    report_end(wait);
    0
}

#[inline(always)]
fn walk(context: &RawTracePointContext, wait: &mut Wait, time_ns: u64, process: &mut Process) {
    let cause = Cause { event: WAIT_EVENT, time_ns, period: wait.start_ns, ip: 0, in_kernel: true };
    count_taken(WAIT_EVENT);
    if sample::take(context.as_ptr(), &cause, opaque(&wait.pid), process) {
        wait.is_walked = 1;
    } else {
        count_lost(WAIT_EVENT);
    }
}

#[inline(always)]
fn report_end(wait: &mut Wait) {
    if !send(wait, size_of::<Wait>(), false) {
        count(|counters| &mut counters.lost_waits);
    }
    wait.start_ns = 0;
}

#[inline(always)]
fn throttled_so_far(wait: &Wait) -> u64 {
    if wait.throttled_time_address == 0 { 0 } else { read_kernel(wait.throttled_time_address) }
}

#[inline(always)]
fn position_of(task: Task) -> u64 {
    let (ip, sp) = task.user_position();
    mix(ip, sp)
}

#[inline(always)]
fn is_paused() -> bool {
    PAUSED.get(0).is_some_and(|&paused| paused != 0)
}

#[inline(always)]
fn begin_wait(context: &RawTracePointContext) -> Option<()> {
    let (task, key) = (Task::current(), current_address());
    // A thread's last switch comes after it has given up its memory. After a pause, a thread with no
    // entry is adopted, as at the start.
    if !task.has_program() || is_paused() {
        WAITS.get_ptr_mut(key)?;
        return WAITS.remove(key).ok();
    }
    let pid = current_pid();
    let process = lifecycle::sampled(pid, WAIT_EVENT)?;
    count(|counters| &mut counters.runs[WAIT_EVENT as usize]);
    let wait = wait_of(key)?;
    if wait.start_ns != 0 && wait.end_ns != 0 {
        // The interrupt that was to walk it never came.
        report_end(wait);
    }
    // SAFETY: the name has room for the size given.
    unsafe { generated::bpf_get_current_comm(wait.thread_name.as_mut_ptr().cast(), 16) };
    let now = now_ns();
    (wait.pid, wait.tid, wait.position) = (pid, current_tid(), position_of(task));
    wait.throttled_time_address = task.throttled_time_address();
    wait.throttled_ns = throttled_so_far(wait);
    (wait.end_ns, wait.stride, wait.is_walked, wait.start_ns) = (0, 1, 0, now);
    if entry(WAIT_SAMPLERS.get_ptr_mut(0))?.walks_at_start(now) {
        walk(context, wait, now, process);
    }
    Some(())
}

/// Not inlined, so that its new entry takes no room on the stack during a walk.
#[inline(never)]
fn wait_of(key: u64) -> Option<&'static mut Wait> {
    entry(WAITS.get_ptr_mut(key)).or_else(|| {
        let _ = WAITS.insert(key, Wait { kind: kind::WAIT, ..Wait::zeroed() }, BPF_NOEXIST.into());
        entry(WAITS.get_ptr_mut(key)).or_else(|| {
            count(|counters| &mut counters.lost_waits);
            None
        })
    })
}

/// `struct bpf_iter__task`.
#[repr(C)]
pub struct Iteration {
    meta: u64,
    task: *const u8,
}

/// Runs for every thread of the recorder, whenever the recorder asks.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn find_blocked(iteration: &Iteration) -> u32 {
    if !iteration.task.is_null() {
        report_if_due(Task(iteration.task));
    }
    0
}

#[inline(always)]
fn report_if_due(task: Task) -> Option<()> {
    let (key, now) = (task.address(), now_ns());
    let wait = entry(WAITS.get_ptr_mut(key)).or_else(|| adopt(task, now))?;
    let start_ns = opaque(&wait.start_ns);
    let is_due = start_ns != 0 && wait.end_ns == 0;
    // What does not fit is reported the next time.
    let has_room = || ring_used_bytes() < u64::from(config!(ring_bytes) / 2);
    if !is_due || wait.is_walked != 0 || wait.reported_ns == start_ns || !has_room() {
        return None;
    }
    lifecycle::followed(task, opaque(&wait.pid))?;
    let mut slot = RING.reserve::<Blocked>(0)?;
    // SAFETY: any bytes are a valid `Blocked`.
    let blocked = unsafe { slot.assume_init_mut() };
    (blocked.kind, blocked.task, blocked.time_ns, blocked.wait) = (kind::BLOCKED, key, now, Wait { start_ns, ..*wait });
    task.user_context(&mut blocked.user);
    blocked.kernel_words = task.kernel_frames(&mut blocked.kernel) as u32;
    slot.submit(BPF_RB_NO_WAKEUP.into());
    wait.reported_ns = start_ns;
    Some(())
}

/// Starts a wait for a target's thread that has not left a CPU since the recording began.
#[inline(always)]
fn adopt(task: Task, now: u64) -> Option<&'static mut Wait> {
    if !task.has_program() || task.is_on_cpu() || is_paused() {
        return None;
    }
    let key = task.address();
    let pid = pid_of(key);
    lifecycle::followed(task, pid)?;
    let (tid, position, thread_name) = (tid_of(key), position_of(task), task.name());
    let wait = Wait { kind: kind::WAIT, pid, tid, start_ns: now, stride: 1, position, thread_name, ..Wait::zeroed() };
    WAITS.insert(key, wait, BPF_NOEXIST.into()).ok()?;
    let wait = entry(WAITS.get_ptr_mut(key))?;
    // It may have been switched in just before the entry was there.
    if task.is_on_cpu() && wait.start_ns == now {
        wait.start_ns = 0;
    }
    Some(wait)
}
