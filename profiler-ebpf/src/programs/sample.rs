//! Takes one sample: kernel frames, native frames, Python frames, and into the ring buffer.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use sampler_ebpf::records::{MAX_KERNEL_FRAMES, Sample, end, kind};
use sampler_ebpf::tables::Process;

use crate::helpers::{count, now_ns, send};
use crate::maps::{SCRATCH, SPACES, entry, opaque};
use crate::scratch::Scratch;
use crate::task::{Current, current_pid, current_tid};
use crate::{defer, lifecycle, native, python};

/// Returns 0, so that perf writes no sample of its own.
#[perf_event]
pub fn sample(context: PerfEventContext) -> u32 {
    count(|counters| &mut counters.runs);
    let pid = current_pid();
    if let Some(process) = lifecycle::target(pid)
        && process.dormant == 0
        && !take(&context, pid, process)
    {
        count(|counters| &mut counters.lost_samples);
    }
    0
}

#[inline(always)]
fn take(context: &PerfEventContext, pid: u32, process: &mut Process) -> bool {
    // SAFETY: the helper has no preconditions.
    let cpu = unsafe { generated::bpf_get_smp_processor_id() };
    let Some(scratch) = entry(SCRATCH.get_ptr_mut(cpu)) else { return false };
    let sample = &mut scratch.output.record.sample;
    sample.kind = kind::SAMPLE;
    sample.cpu = cpu;
    sample.pid = pid;
    sample.tid = current_tid();
    sample.time_ns = now_ns();
    // SAFETY: the context is the kernel's, and the name has room for the size given.
    let in_kernel = unsafe {
        sample.period = (*context.ctx).sample_period;
        generated::bpf_get_current_comm(sample.thread_name.as_mut_ptr().cast(), 16);
        (*context.ctx).regs.cs & 3 == 0
    };
    let kernel_words = if in_kernel { kernel_frames(context, scratch) } else { 0 };
    scratch.output.record.sample.kernel_words = kernel_words as u16;
    scratch.output.used_words = kernel_words;
    user_frames(scratch, process);

    let record = &scratch.output.record;
    let length = size_of::<Sample>().wrapping_add((scratch.output.used_words as usize).wrapping_mul(8));
    send(record, length, record.sample.native_end == end::DEFERRED)
}

#[inline(always)]
fn kernel_frames(context: &PerfEventContext, scratch: &mut Scratch) -> u64 {
    let frames = scratch.output.record.words.as_mut_ptr();
    // SAFETY: the record has room for that many frames.
    let bytes = unsafe { generated::bpf_get_stack(context.as_ptr(), frames.cast(), MAX_KERNEL_FRAMES as u32 * 8, 0) };
    bytes.max(0) as u64 / 8
}

#[inline(always)]
fn user_frames(scratch: &mut Scratch, process: &mut Process) {
    let task = Current::get();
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
    output.record.sample.native_words = (before_python as u16).wrapping_sub(output.record.sample.kernel_words);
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
