//! Takes one sample: native frames, Python frames, kernel frames, and into the ring buffer.

use core::ffi::c_void;

use aya_ebpf::bindings::bpf_perf_event_data;
use sampler_ebpf::records::{MAX_EVENTS, Sample, WAIT_EVENT, end, kind};
use sampler_ebpf::tables::Process;

use crate::cpu::Interrupt;
use crate::helpers::{count, count_lost, count_taken, current_cpu, kernel_frames, now_ns};
use crate::maps::{PERIODS, SPACES, config, entry, opaque};
use crate::scratch::{self, Scratch};
use crate::task::{Task, current_pid, current_tid};
use crate::{defer, lifecycle, native, python};

/// An attach cookie would not do: the events that new threads inherit under `--per-task` lose it.
macro_rules! program_for_each_event {
    ($handler:ident: $($name:ident $event:literal)+) => {$(
        /// Returns 0, so that perf writes no sample of its own.
        #[aya_ebpf::macros::perf_event]
        pub fn $name(context: aya_ebpf::programs::PerfEventContext) -> u32 {
            $handler(context.ctx, $event);
            0
        }
    )+};
}
pub(crate) use program_for_each_event;

program_for_each_event!(on_event: sample_0 0 sample_1 1 sample_2 2 sample_3 3 sample_4 4 sample_5 5 sample_6 6 sample_7 7);

/// Why a sample is taken.
pub struct Cause {
    pub event: u8,
    pub time_ns: u64,
    pub period: u64,
    pub ip: u64,
    pub in_kernel: bool,
}

impl Cause {
    /// Counts an overflow of `event`. Gives the cause and the process if it is a sample of a target.
    #[inline(always)]
    pub fn of_overflow(context: *mut bpf_perf_event_data, event: u8, pid: u32) -> Option<(Self, &'static mut Process)> {
        let slot = u32::from(event).wrapping_mul(config!(cpu_slots)).wrapping_add(current_cpu());
        let pacing = entry(PERIODS.get_ptr_mut(slot))?;
        pacing.overflows = pacing.overflows.wrapping_add(1);
        let process = lifecycle::sampled(pid, event)?;
        // SAFETY: the context is the kernel's.
        let period = pacing.weigh(unsafe { (*context).sample_period })?;
        let (ip, in_kernel) = Interrupt(context).event_position();
        count_taken(event);
        Some((Self { event, time_ns: now_ns(), period, ip, in_kernel }, process))
    }

    /// Starts the record of a sample of the current thread, as yet with no frames.
    #[inline(always)]
    pub fn describe(&self, pid: u32, sample: &mut Sample) {
        (sample.kind, sample.cpu, sample.pid, sample.tid) = (kind::SAMPLE, current_cpu() as u16, pid, current_tid());
        (sample.event, sample.time_ns, sample.period, sample.event_ip) =
            (self.event, self.time_ns, self.period, self.ip);
        (sample.native_words, sample.python_words, sample.as_of_ns) = (0, 0, 0);
        (sample.native_end, sample.python_end, sample.python_activity.flags) = (end::ABSENT, end::ABSENT, 0);
        sample.thread_name = Task::current().name();
    }
}

#[inline(never)]
fn on_event(context: *mut bpf_perf_event_data, event: u8) {
    count(|counters| &mut counters.runs[usize::from(event) % MAX_EVENTS]);
    let pid = current_pid();
    if let Some((cause, process)) = Cause::of_overflow(context, event, pid)
        && !take(context.cast(), &cause, pid, process)
    {
        count_lost(event);
    }
}

/// Samples the current thread. False if the sample is lost.
#[inline(always)]
pub fn take(context: *mut c_void, cause: &Cause, pid: u32, process: &mut Process) -> bool {
    let Some(scratch) = walk_user_stack(cause, pid, process, cause.event == WAIT_EVENT) else { return false };
    scratch.output.send_with(|frames| if cause.in_kernel { kernel_frames(context, frames) } else { 0 })
}

/// Gives the scratch space that holds the current thread's sample, with all but its kernel frames.
#[inline(always)]
pub fn walk_user_stack(cause: &Cause, pid: u32, process: &mut Process, may_nest: bool) -> Option<&'static mut Scratch> {
    walk_in_lane(cause, pid, process, current_cpu().wrapping_add(if may_nest { config!(first_nested_lane) } else { 0 }))
}

#[inline(always)]
pub fn walk_in_lane(cause: &Cause, pid: u32, process: &mut Process, lane: u32) -> Option<&'static mut Scratch> {
    let scratch = scratch::of_lane(lane)?;
    cause.describe(pid, &mut scratch.output.record.sample);
    (scratch.output.record.sample.lane, scratch.output.used_words) = (lane as u16, 0);
    user_frames(scratch, process);
    Some(scratch)
}

#[inline(always)]
fn user_frames(scratch: &mut Scratch, process: &mut Process) {
    let task = Task::current();
    let sample = &mut scratch.output.record.sample;
    if !task.has_program() {
        return;
    }
    if !task.user_registers(&mut scratch.native.registers) {
        sample.native_end = end::NOT_64_BIT;
        return;
    }
    let sp = scratch.native.registers.sp();
    if sp == 0 {
        // A worker that the kernel runs inside the process, as for io_uring.
        return;
    }
    (scratch.copy.sp, scratch.copy.can_resume) = (sp, 0);
    (scratch.native.stack.length, scratch.native.stack.top) = (0, task.stack_top(sp).unwrap_or(0));
    sample.native_end = end::DEFERRED;
    let space = entry(SPACES.get_ptr_mut(sample.pid)).filter(|space| space.as_of_ns >= process.exec_ns);
    #[cfg(feature = "baseline")]
    if let Some(space) = &space {
        crate::helpers::copy(*space, &mut scratch.space);
    }
    if let Some(space) = &space
        && space.as_of_ns >= process.changed_ns
    {
        sample.as_of_ns = space.as_of_ns;
        native::walk(scratch, space);
    }
    let deferred = opaque(&scratch.output.record.sample.native_end) == end::DEFERRED;
    if deferred {
        defer::send_stack(scratch);
    }
    let output = &mut scratch.output;
    let before_python = opaque(&output.used_words);
    output.record.sample.native_words = before_python as u16;
    if let Some(space) = space
        && space.interpreter.runtime != 0
    {
        // A thread with no frame of the interpreter's would search the thread list in vain.
        if scratch.native.interpreter_frames != 0 || scratch.output.record.sample.native_end != end::ROOT {
            python::walk(scratch, &space.interpreter, process);
        }
        scratch.output.record.sample.python_words = scratch.output.used_words.wrapping_sub(before_python) as u16;
    }
}
