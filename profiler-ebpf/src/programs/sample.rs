//! Takes one sample: kernel frames, native frames, Python frames, and into the ring buffer.

use core::ffi::c_void;

use aya_ebpf::bindings::bpf_perf_event_data;
use aya_ebpf::helpers::generated;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use sampler_ebpf::records::{MAX_EVENTS, MAX_KERNEL_FRAMES, Sample, WAIT_EVENT, end, kind};
use sampler_ebpf::tables::Process;

use crate::helpers::{count, count_lost, now_ns, send};
use crate::maps::{SCRATCH, SPACES, config, entry, opaque};
use crate::scratch::Scratch;
use crate::task::{Task, current_pid, current_tid};
use crate::{defer, lifecycle, native, python};

/// An attach cookie would not do: the events that new threads inherit under `--per-task` lose it.
macro_rules! program_for_each_event {
    ($($name:ident $event:literal)+) => {$(
        /// Returns 0, so that perf writes no sample of its own.
        #[perf_event]
        pub fn $name(context: PerfEventContext) -> u32 {
            on_event(context.ctx, $event);
            0
        }
    )+};
}
program_for_each_event!(sample_0 0 sample_1 1 sample_2 2 sample_3 3 sample_4 4 sample_5 5 sample_6 6 sample_7 7);

/// Why a sample is taken.
pub struct Cause {
    pub event: u8,
    pub time_ns: u64,
    pub period: u64,
    pub ip: u64,
    pub in_kernel: bool,
}

#[inline(never)]
fn on_event(context: *mut bpf_perf_event_data, event: u8) {
    count(|counters| &mut counters.runs[usize::from(event) % MAX_EVENTS]);
    let pid = current_pid();
    let Some(process) = lifecycle::sampled(pid, event) else { return };
    // SAFETY: the context is the kernel's.
    let (period, ip, segment) = unsafe { ((*context).sample_period, (*context).regs.rip, (*context).regs.cs) };
    let cause = Cause { event, time_ns: now_ns(), period, ip, in_kernel: segment & 3 == 0 };
    if !take(context.cast(), &cause, pid, process) {
        count_lost(event);
    }
}

/// Samples the current thread. False if the sample is lost.
#[inline(always)]
pub fn take(context: *mut c_void, cause: &Cause, pid: u32, process: &mut Process) -> bool {
    // SAFETY: the helper has no preconditions.
    let cpu = unsafe { generated::bpf_get_smp_processor_id() };
    let lane = if cause.event == WAIT_EVENT { cpu.wrapping_add(config!(first_wait_lane)) } else { cpu };
    let Some(scratch) = entry(SCRATCH.get_ptr_mut(lane)) else { return false };
    let sample = &mut scratch.output.record.sample;
    (sample.kind, sample.lane, sample.pid, sample.tid) = (kind::SAMPLE, lane, pid, current_tid());
    (sample.event, sample.time_ns, sample.period, sample.event_ip) =
        (cause.event, cause.time_ns, cause.period, cause.ip);
    // SAFETY: the name has room for the size given.
    unsafe { generated::bpf_get_current_comm(sample.thread_name.as_mut_ptr().cast(), 16) };
    let kernel_words = if cause.in_kernel { kernel_frames(context, scratch) } else { 0 };
    scratch.output.record.sample.kernel_words = kernel_words as u8;
    scratch.output.used_words = kernel_words;
    user_frames(scratch, process);

    let record = &scratch.output.record;
    let length = size_of::<Sample>().wrapping_add((scratch.output.used_words as usize).wrapping_mul(8));
    send(record, length, record.sample.native_end == end::DEFERRED)
}

#[inline(always)]
fn kernel_frames(context: *mut c_void, scratch: &mut Scratch) -> u64 {
    let frames = scratch.output.record.words.as_mut_ptr();
    // SAFETY: the record has room for that many frames.
    let bytes = unsafe { generated::bpf_get_stack(context, frames.cast(), MAX_KERNEL_FRAMES as u32 * 8, 0) };
    bytes.max(0) as u64 / 8
}

#[inline(always)]
fn user_frames(scratch: &mut Scratch, process: &mut Process) {
    let task = Task::current();
    let sample = &mut scratch.output.record.sample;
    (sample.native_words, sample.python_words, sample.as_of_ns) = (0, 0, 0);
    (sample.native_end, sample.python_end) = (end::ABSENT, end::ABSENT);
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
    sample.native_end = end::DEFERRED;
    let space = entry(SPACES.get_ptr_mut(sample.pid)).filter(|space| space.as_of_ns >= process.exec_ns);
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
    output.record.sample.native_words = (before_python as u16).wrapping_sub(output.record.sample.kernel_words.into());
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
