//! Takes what a source delivers, and counts each sample's stack with the targets as they were at its time.

mod gil_ledger;
mod heap;
mod heap_ledger;
mod holding;
mod review;
mod stalls;
mod stopped;
mod tasks;
mod wait_ledger;
mod waits;

use std::rc::Rc;

use sampler_system::ids::Pid;
use sampler_walker::NativeFrame;
use sampler_walker::cpu::Registers;
use sampler_walker::memory::Memory;
use sampler_walker::python::{Activity, Code};

use self::gil_ledger::{GilLedger, Stretch};
pub(crate) use self::heap::AllocationCounts;
use self::heap::HeapNews;
use self::heap_ledger::HeapLedger;
use self::stalls::StallLedger;
use self::tasks::{TaskCounts, TaskSchedule};
use self::wait_ledger::{WaitLedger, Walked};
use crate::access::{TargetAccess, ThreadMemory};
use crate::aggregation::{AggregateId, NativeStack, Stacks};
use crate::events::Events;
use crate::health::Truncation;
use crate::processes::Processes;
use crate::source::{Cause, Mirror, NativeEnd, ProcessEvent, Sample};
use crate::unwinder::{UnwindRows, Unwinder, skid};

pub struct Sink {
    pub processes: Processes,
    pub(crate) access: Rc<dyn TargetAccess>,
    pub events: Events,
    pub(crate) stacks: Stacks,
    pub(crate) rows: UnwindRows,
    pub(crate) waits: WaitLedger,
    gil: GilLedger,
    stalls: StallLedger,
    tasks: TaskSchedule,
    pub(crate) heap: HeapLedger,
    heap_news: HeapNews,
    pub(crate) counts: SampleCounts,
    max_depth: u32,
    /// Every change up to this time is part of `processes`.
    applied_until_ns: u64,
    has_urgent_change: bool,
    /// The native frames of the sample that is being added.
    frames: Vec<NativeFrame>,
}

/// Of the current window.
#[derive(Default)]
pub(crate) struct SampleCounts {
    pub walked_by_source: u64,
    pub unwound_in_user_space: u64,
    /// The samples of waits that the sink took itself, less the source's that it had no use for.
    pub more_waits: i64,
    pub tasks: TaskCounts,
    pub allocations: AllocationCounts,
}

impl Sink {
    pub fn new(processes: Processes, mirror: Box<dyn Mirror>, events: Events, max_depth: u32) -> Self {
        Self {
            access: processes.modules.access.clone(),
            processes,
            events,
            stacks: Stacks::default(),
            rows: UnwindRows::new(mirror),
            waits: WaitLedger::default(),
            gil: GilLedger::default(),
            stalls: StallLedger::default(),
            tasks: TaskSchedule::default(),
            heap: HeapLedger::default(),
            heap_news: HeapNews::default(),
            counts: SampleCounts::default(),
            max_depth,
            applied_until_ns: 0,
            has_urgent_change: false,
            frames: Vec::new(),
        }
    }

    pub fn times_waits(&self) -> bool {
        self.events.mode.times_waits()
    }

    /// In the current window.
    pub fn unwound_in_user_space(&self) -> u64 {
        self.counts.unwound_in_user_space
    }

    pub fn mirror(&self) -> &dyn Mirror {
        &*self.rows.mirror
    }

    pub fn add_event(&mut self, event: ProcessEvent) {
        if self.follows_memory() {
            self.follow_heap(&event);
        }
        self.has_urgent_change |= self.processes.apply(event);
    }

    /// Says that every change up to `time_ns` has been added.
    pub fn caught_up_to(&mut self, time_ns: u64) {
        self.applied_until_ns = self.applied_until_ns.max(time_ns);
        if self.has_urgent_change {
            self.update_mirror();
        }
    }

    /// Gives the mirror the address spaces that have changed.
    pub fn update_mirror(&mut self) {
        self.has_urgent_change = false;
        self.processes.update_mirror(self.applied_until_ns, &mut *self.rows.mirror);
    }

    /// Forgets the processes that were gone before `read_until_ns`, up to which all samples have been added.
    pub fn sweep(&mut self, read_until_ns: u64) {
        let gone = self.processes.sweep(read_until_ns);
        self.gil.sweep(read_until_ns, &gone);
        self.forget_old_callbacks(read_until_ns);
        if self.follows_memory() {
            // The record of an exit may have been lost.
            gone.iter().for_each(|&pid| self.end_heap(pid, read_until_ns));
            self.read_resident_sizes();
        }
        gone.into_iter().for_each(|pid| self.rows.mirror.forget(pid));
    }

    /// It must come before the first sample that refers to it.
    pub fn add_python_code(&mut self, code: &mut Code) {
        self.processes.sampled(Pid(code.pid)).0.image.python.add_code(code, &*self.access);
    }

    pub fn add_sample(&mut self, sample: &Sample<'_>) {
        // A source may walk a wait at its end without knowing that the sink has done so.
        if matches!(sample.cause, Cause::Wait { start_ns } if self.waits.has_walked(sample.tid, start_ns)) {
            self.counts.more_waits -= 1;
            return;
        }
        if matches!(&sample.cause, Cause::Allocation(allocation) if !self.is_allocation_of_memory(sample.pid, allocation))
        {
            return;
        }
        sample.native.clone_into(&mut self.frames);
        let counted = u64::from(self.is_recorded(sample));
        let truncation = match sample.native_end {
            NativeEnd::Unwind { registers, mut stack, is_cut } => {
                self.counts.unwound_in_user_space += counted;
                let truncation = self.unwind(sample, registers, &mut stack);
                truncation.map(
                    |reason| if is_cut && reason != Truncation::TooDeep { Truncation::ReaderBehind } else { reason },
                )
            }
            end => {
                self.counts.walked_by_source += counted;
                if let NativeEnd::Truncated(reason) = end { Some(reason) } else { None }
            }
        };
        self.count_and_weigh(sample, truncation);
    }

    /// Gives the stacks so far, and counts from zero again. What this window had no use for, and no
    /// process has mapped, is freed.
    pub(crate) fn next_window(&mut self, starts_code_epoch: bool) -> Stacks {
        let ended = std::mem::take(&mut self.stacks);
        let ended = self.with_held_memory(ended);
        self.stacks.timeline = ended.timeline.as_ref().map(|_| Default::default());
        for aggregate in self.waits.aggregates() {
            *aggregate = self.stacks.carry_over(&ended, *aggregate);
        }
        self.heap.next_window(self.access.now_ns(), |aggregate| self.stacks.carry_over(&ended, aggregate));
        (self.counts, self.gil) = Default::default();
        self.rows.keep_only(&self.processes.next_window(ended.modules(), starts_code_epoch));
        ended
    }

    /// For a sample whose native frames are in `self.frames`.
    fn count_and_weigh(&mut self, sample: &Sample<'_>, mut truncation: Option<Truncation>) {
        match sample.cause {
            Cause::Event { index, weight, ip } => {
                if self.events.sampled.get(usize::from(index)).is_some_and(|event| event.is_precise) {
                    let (process, modules) = self.processes.sampled(sample.pid);
                    let corrected =
                        skid::correct(&mut self.frames, ip, !sample.kernel.is_empty(), &process.image.space, modules);
                    truncation = corrected.err().or(truncation);
                }
                let aggregate = self.count(sample, truncation);
                self.stacks.add_weight(aggregate, weight, sample.time_ns);
                // In wall mode the first event is the CPU clock.
                if index == 0 {
                    let instant = Stretch { start_ns: sample.time_ns, end_ns: sample.time_ns + 1, weight };
                    self.follow_callback(sample.tid, sample.python_activity, instant, aggregate);
                    if sample.python_activity.has(Activity::HOLDS_GIL) {
                        self.blame_gil_holder(sample.pid, sample.python_activity, instant, aggregate);
                    }
                }
            }
            Cause::Wait { start_ns } => {
                let aggregate = self.count(sample, truncation);
                self.waits.begin(sample.tid, start_ns, Walked { aggregate, python_activity: sample.python_activity });
            }
            Cause::Allocation(allocation) => self.count_allocation(sample, &allocation, truncation),
        }
    }

    /// Counts a sample whose native frames are in `self.frames`, as yet with no weight.
    fn count(&mut self, sample: &Sample<'_>, truncation: Option<Truncation>) -> AggregateId {
        let truncation = self.review(sample, truncation);
        let (process, modules) = self.processes.sampled(sample.pid);
        if !self.frames.is_empty() {
            process.find_rank(modules);
        }
        process.image.python.update_thread_name(sample, &*self.access);
        if !sample.python.is_empty() {
            process.image.python.find_origin(sample.pid, process.root.as_ref(), &*self.access);
        }
        self.stacks.add(sample, &NativeStack { frames: &self.frames, truncation }, process)
    }

    /// Adds the frames from `registers` on to `self.frames`.
    fn unwind(&mut self, sample: &Sample<'_>, registers: &Registers, stack: &mut impl Memory) -> Option<Truncation> {
        let pid = sample.pid;
        if self.processes.sampled(pid).0.image.space.find(registers.ip).is_none() {
            self.processes.rescan(pid);
        }
        let (process, modules) = self.processes.sampled(pid);
        process.follow_generated_code(sample.time_ns, modules);
        let is_outdated = process.was_walked_by_old_mappings(sample);
        let (live, sure_frames) = (ThreadMemory(&*self.access, sample.tid), self.frames.len() + 1);
        let mut unwinder =
            Unwinder { process, modules, rows: &mut self.rows, stack, live, has_read_live: false.into() };
        let mut truncation = unwinder.run(*registers, self.max_depth, &mut self.frames).err();
        if unwinder.has_read_live.get() && !self.access.still_allows(pid, sample.tid) {
            process.forget_live_code(modules);
            self.frames.truncate(sure_frames);
            truncation = Some(Truncation::UnknownCode);
        }
        self.processes.mark_stale(pid, is_outdated);
        truncation
    }
}
