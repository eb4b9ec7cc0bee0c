//! Turns the ring buffer's records into counted stacks, with the targets as they were at the time.

mod python;
mod review;
mod stopped;
mod waiting;

use bytemuck::Zeroable;
use rustc_hash::FxHashMap;
use sampler_ebpf::memory::Memory;
use sampler_ebpf::records::{Code, Counters, MAX_EVENTS, NativeFrame, Sample, end};
use sampler_ebpf::unwind::Registers;

use super::host_walk::HostWalk;
use super::kernel::{Overflows, Publisher, Record, SampleRecord};
use super::procfs::LiveMemory;
use super::sideband::Sideband;
use super::skid;
use super::stack_copy::StackCopy;
use super::stacks::{NativeStack, Stacks, TallyId};
use super::target::Processes;
use super::waits::Waits;
use super::weights::Weights;
use crate::ids::{Pid, Tid};
use crate::profile::health::Truncation;

pub struct Reader {
    pub sideband: Sideband,
    pub processes: Processes,
    pub publisher: Publisher,
    pub stacks: Stacks,
    /// `None` unless waits are timed.
    pub waits: Option<Waits>,
    /// `None` unless a hardware event is sampled.
    pub overflows: Option<Overflows>,
    pub weights: [Weights; MAX_EVENTS],
    pub is_precise: [bool; MAX_EVENTS],
    pub walked_in_kernel: u64,
    pub finished_on_host: u64,
    /// The samples of waits that the reader took in this window, less the kernel's that it had no use for.
    pub waits_taken_here: i64,
    /// For each event, the kernel's samples that have arrived since the start.
    received: [u64; MAX_EVENTS + 1],
    max_depth: u32,
    /// Every change up to this time is part of `processes`.
    applied_until_ns: u64,
    /// By lane, since each lane's pages and sample arrive in order.
    copies: FxHashMap<u32, StackCopy>,
    frames: Vec<NativeFrame>,
    code: Box<Code>,
}

impl Reader {
    pub fn new(sideband: Sideband, processes: Processes, publisher: Publisher, max_depth: u32) -> Self {
        Self {
            sideband,
            processes,
            publisher,
            stacks: Stacks::default(),
            waits: None,
            overflows: None,
            weights: Default::default(),
            is_precise: Default::default(),
            walked_in_kernel: 0,
            finished_on_host: 0,
            waits_taken_here: 0,
            received: Default::default(),
            max_depth,
            applied_until_ns: 0,
            copies: FxHashMap::default(),
            frames: Vec::new(),
            code: Box::new(Code::zeroed()),
        }
    }

    pub fn advance_to(&mut self, time_ns: u64) {
        let mut is_urgent = false;
        while let Some(event) = self.sideband.next_until(time_ns) {
            is_urgent |= self.processes.apply(event);
        }
        self.applied_until_ns = self.applied_until_ns.max(time_ns);
        if is_urgent {
            self.publish();
        }
    }

    pub fn publish(&mut self) {
        self.processes.publish(self.applied_until_ns, &mut self.publisher);
    }

    pub fn read(&mut self, bytes: &[u8]) {
        match Record::decode(bytes) {
            Some(Record::Sample(sample)) => self.read_sample(&sample),
            Some(Record::StackPage(page)) => self.copies.entry(page.lane).or_default().add(page),
            Some(Record::Code(bytes)) => self.read_code(bytes),
            Some(Record::Unmapped(unmapped)) => {
                self.advance_to(unmapped.time_ns);
                self.processes.unmap(unmapped);
            }
            Some(Record::ThreadExit(exit)) => {
                self.advance_to(exit.time_ns);
                self.processes.count_exit(exit);
            }
            Some(Record::Freed(freed)) => {
                self.advance_to(freed.time_ns);
                self.processes.count_final_time(freed);
            }
            Some(Record::WaitEnded(wait)) => self.end_wait(wait),
            Some(Record::Blocked(blocked)) => self.read_blocked(blocked),
            Some(Record::Dropped(dropped)) => {
                self.advance_to(dropped.time_ns);
                self.processes.let_go(dropped);
            }
            None => {}
        }
    }

    /// Gives the stacks so far, and counts from zero again. What this window had no use for, and no
    /// process has mapped, is freed.
    pub fn next_window(&mut self, starts_code_epoch: bool) -> Stacks {
        let ended = std::mem::take(&mut self.stacks);
        self.stacks.timeline = ended.timeline.as_ref().map(|_| Default::default());
        for tally in self.waits.iter_mut().flat_map(Waits::tallies) {
            *tally = self.stacks.carry_over(&ended, *tally);
        }
        (self.weights, self.walked_in_kernel, self.finished_on_host, self.waits_taken_here) = Default::default();
        self.processes.next_window(ended.modules(), starts_code_epoch);
        self.publisher.keep_only(&self.processes.modules.directories());
        ended
    }

    /// For each event, the samples that the kernel has taken, and that are neither here nor known to be lost.
    pub fn missing_samples(&self, counters: &Counters) -> [u64; MAX_EVENTS + 1] {
        let accounted = |event: usize| self.received[event] + counters.lost_samples[event];
        std::array::from_fn(|event| counters.taken_samples[event].saturating_sub(accounted(event)))
    }

    fn read_sample(&mut self, sample: &SampleRecord<'_>) {
        let header = sample.header;
        if self.skip_if_repeated(header) {
            return;
        }
        self.advance_to(header.time_ns);
        sample.native.clone_into(&mut self.frames);
        let truncation = if let Some(registers) = sample.deferred {
            self.finished_on_host += 1;
            let mut copy = self.copies.remove(&header.lane.into()).unwrap_or_default();
            let truncation = self.finish_walk(header, registers, copy.select(header.time_ns));
            self.copies.insert(header.lane.into(), copy);
            truncation
        } else {
            self.walked_in_kernel += 1;
            match header.native_end {
                end::TOO_DEEP => Some(Truncation::TooDeep),
                end::NOT_64_BIT => Some(Truncation::Not64Bit),
                end::MISSED => Some(Truncation::UserStackMissed),
                _ => None,
            }
        };
        self.accept(sample, truncation);
    }

    /// Counts and weighs one of the kernel's samples, whose native frames are in `self.frames`.
    fn accept(&mut self, sample: &SampleRecord<'_>, mut truncation: Option<Truncation>) {
        let header = sample.header;
        self.received[usize::from(header.event).min(MAX_EVENTS)] += 1;
        if self.is_precise.get(usize::from(header.event)) == Some(&true) {
            let (process, modules) = self.processes.sampled(Pid(header.pid));
            truncation = skid::correct(&mut self.frames, sample, &process.image.space, modules).err().or(truncation);
        }
        let tally = self.count(sample, truncation);
        if let Some(weights) = self.weights.get_mut(usize::from(header.event)) {
            weights.add(header.cpu.into(), header.period.max(1));
            self.stacks.add_weight(tally, header.period.max(1), header.time_ns);
        } else if let Some(waits) = &mut self.waits {
            waits.begin(header.tid, header.period, tally);
        }
    }

    /// Counts a sample whose native frames are in `self.frames`.
    fn count(&mut self, sample: &SampleRecord<'_>, truncation: Option<Truncation>) -> TallyId {
        let truncation = self.review(sample, truncation);
        self.read_thread_name(sample);
        let (process, modules) = self.processes.sampled(Pid(sample.header.pid));
        self.stacks.add(sample, &NativeStack { frames: &self.frames, truncation }, process, modules)
    }

    fn finish_walk(&mut self, header: &Sample, registers: &Registers, stack: &mut impl Memory) -> Option<Truncation> {
        let pid = Pid(header.pid);
        if self.processes.sampled(pid).0.image.space.find(registers.ip).is_none() {
            self.processes.rescan(pid);
        }
        let (process, modules) = self.processes.sampled(pid);
        process.follow_generated_code(header.time_ns, modules);
        // A child gets what its parent had at the fork, which may be older than the host assumes.
        let is_outdated = process
            .published
            .as_ref()
            .is_none_or(|(last, time_ns)| *time_ns < header.time_ns && last.as_of_ns != header.as_of_ns);
        let (live, sure_frames) = (LiveMemory(Tid(header.tid)), self.frames.len() + 1);
        let mut walk =
            HostWalk { process, modules, publisher: &mut self.publisher, stack, live, has_read_live: false.into() };
        let mut truncation = walk.run(*registers, self.max_depth, &mut self.frames).err();
        if walk.has_read_live.get() && !self.processes.guard.still_allows(pid, Tid(header.tid)) {
            let (process, modules) = self.processes.sampled(pid);
            process.forget_live_code(modules);
            self.frames.truncate(sure_frames);
            truncation = Some(Truncation::UnknownCode);
        }
        self.processes.mark_stale(pid, is_outdated);
        truncation.map(|reason| {
            if header.native_end == end::DEFERRED_IN_PART && reason != Truncation::TooDeep {
                Truncation::ReaderBehind
            } else {
                reason
            }
        })
    }
}
