//! Turns the ring buffer's records into counted stacks, with the targets as they were at the time.

use bytemuck::Zeroable;
use rustc_hash::FxHashMap;
use sampler_ebpf::memory::Memory;
use sampler_ebpf::python::code::describe_at;
use sampler_ebpf::records::{Blocked, Code, MAX_EVENTS, NativeFrame, Sample, WAIT_EVENT, end};
use sampler_ebpf::unwind::{CodeAddress, Registers};
use sampler_ebpf::waits::Wait;

use super::account::Weights;
use super::host_walk::HostWalk;
use super::kernel::{Publisher, Record, SampleRecord};
use super::procfs::LiveMemory;
use super::sideband::Sideband;
use super::stack_copy::StackCopy;
use super::stacks::{NativeStack, Stacks, TallyId};
use super::target::Processes;
use super::waits::Waits;
use super::{blocked_python, skid};
use crate::ids::{Pid, Tid};
use crate::profile::health::Truncation;
use crate::python::CodeObject;

pub struct Reader {
    pub sideband: Sideband,
    pub processes: Processes,
    pub publisher: Publisher,
    pub stacks: Stacks,
    /// `None` unless waits are timed.
    pub waits: Option<Waits>,
    pub weights: [Weights; MAX_EVENTS],
    pub is_precise: [bool; MAX_EVENTS],
    pub walked_in_kernel: u64,
    pub finished_on_host: u64,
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
            weights: Default::default(),
            is_precise: Default::default(),
            walked_in_kernel: 0,
            finished_on_host: 0,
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
            Some(Record::WaitEnded(wait)) => self.end_wait(wait),
            Some(Record::Blocked(blocked)) => self.read_blocked(blocked),
            Some(Record::Thinning) => self.waits.iter_mut().for_each(Waits::note_thinning),
            None => {}
        }
    }

    fn read_code(&mut self, bytes: &[u8]) {
        let Some(start) = bytemuck::bytes_of_mut(&mut *self.code).get_mut(..bytes.len()) else { return };
        start.copy_from_slice(bytes);
        self.advance_to(self.code.time_ns);
        let (process, modules) = self.processes.sampled(Pid(self.code.pid));
        let Some(runtime) = process.runtime(modules) else { return };
        let mut object = CodeObject::new(&self.code, runtime);
        if self.code.whole == 0 {
            // Untouched pages are the interpreter's own frozen modules, which never move.
            describe_at(&runtime.layout, &mut self.code, &mut LiveMemory(process.pid.main_thread()));
            if self.code.whole != 0 {
                object = CodeObject::new(&self.code, runtime);
            }
        }
        process.image.code_objects.insert(self.code.id, object);
    }

    fn read_sample(&mut self, sample: &SampleRecord<'_>) {
        let header = sample.header;
        self.advance_to(header.time_ns);
        sample.native.clone_into(&mut self.frames);
        let truncation = if let Some(registers) = sample.deferred {
            self.finished_on_host += 1;
            let mut copy = self.copies.remove(&header.lane).unwrap_or_default();
            let truncation = self.finish_walk(header, registers, copy.select(header.time_ns));
            self.copies.insert(header.lane, copy);
            truncation
        } else {
            self.walked_in_kernel += 1;
            match header.native_end {
                end::TOO_DEEP => Some(Truncation::TooDeep),
                end::NOT_64_BIT => Some(Truncation::Not64Bit),
                _ => None,
            }
        };
        if self.is_precise.get(usize::from(header.event)) == Some(&true) && sample.kernel.is_empty() {
            self.correct_skid(header);
        }
        let tally = self.count(sample, truncation);
        if let Some(weights) = self.weights.get_mut(usize::from(header.event)) {
            weights.add(header.lane, header.period.max(1));
            self.stacks.add_weight(tally, header.period.max(1), header.time_ns);
        } else if let Some(waits) = &mut self.waits {
            waits.begin(header.tid, header.time_ns, tally);
        }
    }

    /// Counts a sample whose native frames are in `self.frames`.
    fn count(&mut self, sample: &SampleRecord<'_>, truncation: Option<Truncation>) -> TallyId {
        let (process, modules) = self.processes.sampled(Pid(sample.header.pid));
        self.stacks.add(sample, &NativeStack { frames: &self.frames, truncation }, process, modules)
    }

    fn correct_skid(&mut self, header: &Sample) {
        let (process, modules) = self.processes.sampled(Pid(header.pid));
        skid::correct(&mut self.frames, header.event_ip, |ip: CodeAddress| {
            let mapping = process.image.space.find(ip)?;
            let loaded = &modules[mapping.module];
            let function =
                loaded.table.as_ref()?.function_around(loaded.module.elf()?, mapping.file_address(ip.for_lookup()));
            Some(function?.start.wrapping_add(mapping.bias))
        });
    }

    fn read_blocked(&mut self, blocked: &Blocked) {
        let is_blocked = |waits: &Option<Waits>| {
            waits.as_ref().is_some_and(|waits| waits.table.is_still_in(blocked.task, &blocked.wait))
        };
        self.waits.iter_mut().for_each(Waits::note_blocked);
        if !is_blocked(&self.waits) {
            return;
        }
        self.advance_to(blocked.time_ns);
        let mut header = header_of(&blocked.wait);
        self.frames.clear();
        let truncation = match (blocked.is_64_bit, blocked.registers.sp()) {
            (0, _) => Some(Truncation::Not64Bit),
            // A worker that the kernel runs inside the process.
            (_, 0) => None,
            _ => self.finish_walk(&header, &blocked.registers, &mut LiveMemory(Tid(header.tid))),
        };
        let (process, modules) = self.processes.sampled(Pid(header.pid));
        let in_interpreter =
            |frame: &NativeFrame| process.image.interpreter.is_some_and(|mapping| mapping.holds(frame.ip));
        let mut python = Vec::new();
        if truncation.is_some() || self.frames.iter().any(in_interpreter) {
            (python, header.python_end) =
                blocked_python::walk(blocked, process, modules, self.max_depth, &mut self.code);
        }
        // Had it run meanwhile, the frames might be of two different stacks.
        if is_blocked(&self.waits) {
            let kernel = blocked.kernel.get(..blocked.kernel_words as usize).unwrap_or_default();
            let sample = SampleRecord { header: &header, kernel, native: &[], deferred: None, python: &python };
            let tally = self.count(&sample, truncation);
            self.finished_on_host += 1;
            self.waits.iter_mut().for_each(|waits| waits.begin(header.tid, blocked.wait.start_ns, tally));
        }
    }

    pub fn end_wait(&mut self, wait: &Wait) {
        let Some((weight @ 1.., walked)) = self.waits.as_mut().map(|waits| waits.end(wait)) else { return };
        let tally = walked.unwrap_or_else(|| {
            self.frames.clear();
            self.finished_on_host += 1;
            let sample =
                SampleRecord { header: &header_of(wait), kernel: &[], native: &[], deferred: None, python: &[] };
            self.count(&sample, Some(Truncation::WaitNotWalked))
        });
        self.stacks.add_weight(tally, weight, wait.start_ns);
    }

    fn finish_walk(&mut self, header: &Sample, registers: &Registers, stack: &mut impl Memory) -> Option<Truncation> {
        let pid = Pid(header.pid);
        if self.processes.sampled(pid).0.image.space.find(registers.ip).is_none() {
            self.processes.rescan(pid);
        }
        let (process, modules) = self.processes.sampled(pid);
        process.hold_jit_map(modules);
        // A child gets what its parent had at the fork, which may be older than the host assumes.
        let is_outdated = process
            .published
            .as_ref()
            .is_none_or(|(last, time_ns)| *time_ns < header.time_ns && last.as_of_ns != header.as_of_ns);
        let mut walk =
            HostWalk { process, modules, publisher: &mut self.publisher, stack, live: LiveMemory(Tid(header.tid)) };
        let truncation = walk.run(*registers, self.max_depth, &mut self.frames).err();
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

/// The header that the kernel would have sent, had it walked this wait.
fn header_of(wait: &Wait) -> Sample {
    let Wait { pid, tid, start_ns: time_ns, thread_name, .. } = *wait;
    Sample { pid, tid, time_ns, thread_name, event: WAIT_EVENT, python_end: end::ABSENT, ..Sample::zeroed() }
}
