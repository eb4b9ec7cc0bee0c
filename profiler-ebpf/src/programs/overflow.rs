//! Takes a hardware counter's samples, in two steps.
//!
//! An overflow is an NMI, or on arm64 may be one, which is no place to walk a user stack. It can land before the kernel has
//! saved the user's registers, or after it has switched to the next thread's memory. It may not wait
//! for the ring buffer's lock. And if NMIs average over 2.5 µs, the kernel lowers the whole machine's
//! sample rate for good.
//!
//! So the NMI only queues the kernel's frames and has its CPU interrupt itself. That interrupt comes
//! before the thread runs another user instruction, at a point where all is in order, and walks the
//! user stack. A thread that leaves its CPU first has its sample parked until it is back, or until
//! the recorder has walked it.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::{BPF_NOEXIST, bpf_perf_event_data};
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::RawTracePointContext;
use sampler_ebpf::records::{MAX_EVENTS, Overflow, PARKED_FOR_EACH_THREAD, Sample, end};

use crate::cpu::Interrupt;
use crate::helpers::{copy, count, count_lost, interrupt_self, kernel_frames, now_ns, send};
use crate::lifecycle;
use crate::maps::{PARKED, entry, opaque};
use crate::repeat::Repeat;
use crate::sample::{Cause, program_for_each_event, walk_user_stack};
use crate::scratch::{Output, Scratch};
use crate::task::{Task, current_address, current_pid};

/// Several events can overflow together, and interrupts can stay off for several periods.
const QUEUE_SLOTS: usize = 16;
/// Should a CPU let user code run before it takes the interrupt, this much counts as the counter's skid.
const LONGEST_SKID_NS: u64 = 20_000;

#[map]
static OVERFLOWS: PerCpuArray<Queue> = PerCpuArray::with_max_entries(1, 0);

/// One CPU's samples that await their user stacks.
#[repr(C)]
pub struct Queue {
    /// The task that last began to leave this CPU. It is the current one only during that switch.
    leaving: u64,
    /// While it is not zero the queue is being emptied, and an NMI keeps out.
    is_busy: u64,
    length: u64,
    finished: u64,
    slots: [Overflow; QUEUE_SLOTS],
}

/// Writes a word that an NMI reads, exactly here.
#[inline(always)]
fn publish(word: &mut u64, value: u64) {
    // SAFETY: a reference is valid for writes.
    unsafe { core::ptr::write_volatile(word, value) }
}

#[inline(always)]
fn slot_at(slots: &mut [Overflow; QUEUE_SLOTS], index: u64) -> Option<&mut Overflow> {
    slots.get_mut(opaque(&index) as usize)
}

program_for_each_event!(on_nmi:
    overflow_0 0 overflow_1 1 overflow_2 2 overflow_3 3 overflow_4 4 overflow_5 5 overflow_6 6 overflow_7 7);

#[inline(never)]
fn on_nmi(context: *mut bpf_perf_event_data, event: u8) {
    count(|counters| &mut counters.runs[usize::from(event) % MAX_EVENTS]);
    // The counters run on during a walk. An overflow in it is our own cost, and not the target's.
    let Some(queue) = entry(OVERFLOWS.get_ptr_mut(0)).filter(|queue| queue.is_busy == 0) else { return };
    let pid = current_pid();
    let Some((cause, _)) = Cause::of_overflow(context, event, pid) else { return };
    let Some(slot) = slot_at(&mut queue.slots, queue.length) else { return count_uninterruptible(event) };
    cause.describe(pid, &mut slot.record.sample);
    note_position(context, &cause, slot);
    if queue.leaving == slot.task && park(slot) {
        return;
    }
    if interrupt_self(context.cast()) {
        queue.length = queue.length.wrapping_add(1);
    } else {
        count_uninterruptible(event);
    }
}

#[inline(always)]
fn count_uninterruptible(event: u8) {
    count_lost(event);
    count(|counters| &mut counters.lost_uninterruptible);
}

#[inline(always)]
fn note_position(context: *mut bpf_perf_event_data, cause: &Cause, slot: &mut Overflow) {
    let (task, interrupt) = (Task::current(), Interrupt(context));
    let (sample, frames) = (&mut slot.record.sample, &mut slot.record.frames);
    sample.kernel_words = if cause.in_kernel && interrupt.came_in_user_mode() {
        (frames[0], sample.event_ip) = (cause.ip, interrupt.return_of_system_call());
        1
    } else if cause.in_kernel {
        kernel_frames(context.cast(), frames)
    } else {
        0
    };
    if task.has_program() {
        sample.native_end = end::MISSED;
    }
    slot.task = current_address();
    task.user_context(&mut slot.user);
    if !interrupt.finds_registers_saved(task) {
        slot.user.registers.known = 0;
    }
}

/// False if the sample needs no user stack, or there is no room for it.
#[inline(never)]
fn park(slot: &Overflow) -> bool {
    slot.record.sample.native_end == end::MISSED
        && parking_keys(slot.task).any(|key| PARKED.insert(key, slot, BPF_NOEXIST.into()).is_ok())
}

/// In the order in which they are filled.
#[inline(always)]
fn parking_keys(task: u64) -> impl Iterator<Item = u64> {
    (0..PARKED_FOR_EACH_THREAD).map(move |place| task.wrapping_add(place))
}

/// Parks the samples at the queue's end that are the leaving thread's.
struct ParkLast<'a>(&'a mut Queue);

impl Repeat for ParkLast<'_> {
    #[inline(always)]
    fn round(&mut self) -> bool {
        let Queue { slots, length, leaving, .. } = self.0;
        let last = opaque(length).wrapping_sub(1);
        let is_parked = slot_at(slots, last).is_some_and(|slot| slot.task == *leaving && park(slot));
        if is_parked {
            publish(length, last);
        }
        is_parked
    }
}

/// Runs at each context switch, with interrupts off, in the thread that is leaving.
#[raw_tracepoint]
pub fn park_overflows(context: RawTracePointContext) -> u32 {
    let Some(queue) = entry(OVERFLOWS.get_ptr_mut(0)) else { return 0 };
    publish(&mut queue.leaving, current_address());
    if opaque(&queue.length) != 0 {
        publish(&mut queue.is_busy, 1);
        ParkLast(queue).repeat(PARKED_FOR_EACH_THREAD as u32);
        publish(&mut queue.is_busy, 0);
    }
    let next: u64 = context.arg(2);
    if PARKED.get_ptr_mut(next).is_some() && !interrupt_self(context.as_ptr()) {
        parking_keys(next).for_each(drop_parked);
    }
    0
}

#[inline(never)]
fn drop_parked(key: u64) {
    if let Some(event) = entry(PARKED.get_ptr_mut(key)).map(|parked| parked.record.sample.event)
        && PARKED.remove(key).is_ok()
    {
        count_uninterruptible(event);
    }
}

/// Runs at the end of each interrupt that a CPU has sent itself. At the start, the kernel would still
/// take a new request for one that it is about to serve.
#[raw_tracepoint]
pub fn finish_overflows(_: RawTracePointContext) -> u32 {
    let Some(queue) = entry(OVERFLOWS.get_ptr_mut(0)) else { return 0 };
    let task = current_address();
    let has_parked = PARKED.get_ptr_mut(task).is_some();
    if !has_parked && opaque(&queue.length) == 0 {
        return 0;
    }
    publish(&mut queue.is_busy, 1);
    if has_parked {
        parking_keys(task).for_each(|key| unpark(key, queue));
    }
    let pid = current_pid();
    let cause = Cause { event: 0, time_ns: now_ns(), period: 0, ip: 0, in_kernel: false };
    // One walk serves all the samples, since no user code has run between them.
    let walked =
        lifecycle::followed(Task::current(), pid).and_then(|process| walk_user_stack(&cause, pid, process, true));
    queue.finished = 0;
    Finish { queue, walked }.repeat(QUEUE_SLOTS as u32);
    publish(&mut queue.length, 0);
    publish(&mut queue.is_busy, 0);
    0
}

#[inline(never)]
fn unpark(key: u64, queue: &mut Queue) {
    let Some(parked) = entry(PARKED.get_ptr_mut(key)) else { return };
    let (event, length) = (parked.record.sample.event, opaque(&queue.length));
    let has_room = slot_at(&mut queue.slots, length).map(|slot| copy(parked, slot)).is_some();
    match (PARKED.remove(key).is_ok(), has_room) {
        (true, true) => queue.length = length.wrapping_add(1),
        (true, false) => count_uninterruptible(event),
        (false, _) => {}
    }
}

/// Sends each sample of the queue, with the user stack if that is its own.
struct Finish<'a> {
    queue: &'a mut Queue,
    walked: Option<&'a mut Scratch>,
}

impl Repeat for Finish<'_> {
    #[inline(always)]
    fn round(&mut self) -> bool {
        let Queue { slots, finished, length, .. } = self.queue;
        let Some(slot) = slot_at(slots, *finished).filter(|_| finished < length) else { return false };
        *finished = finished.wrapping_add(1);
        let own = &slot.record.sample;
        let is_sent = match self.walked.as_mut().map(|scratch| &mut scratch.output) {
            Some(output) if is_stack_of(slot, &output.record.sample) => send_with_user_stack(slot, output),
            _ => send(&slot.record, size_of::<Sample>() + 8 * usize::from(own.kernel_words), false),
        };
        if !is_sent {
            count_lost(own.event);
        }
        true
    }
}

/// Whether the current thread is still where it was at the overflow.
#[inline(always)]
fn is_stack_of(slot: &Overflow, walked: &Sample) -> bool {
    let (own, registers) = (&slot.record.sample, &slot.user.registers);
    let is_skid = own.kernel_words == 0 && walked.time_ns.wrapping_sub(own.time_ns) < LONGEST_SKID_NS;
    own.native_end == end::MISSED
        && (slot.task, own.tid) == (current_address(), walked.tid)
        && (registers.known == 0 || (registers.ip.get(), registers.sp()) == Task::current().user_position() || is_skid)
}

#[inline(always)]
fn send_with_user_stack(slot: &Overflow, output: &mut Output) -> bool {
    let (own, sample) = (&slot.record.sample, &mut output.record.sample);
    (sample.event, sample.cpu, sample.period, sample.event_ip) = (own.event, own.cpu, own.period, own.event_ip);
    output.send_with(|frames| {
        if own.kernel_words != 0 {
            copy(&slot.record.frames, frames);
        }
        own.kernel_words
    })
}
