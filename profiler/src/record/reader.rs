//! Turns the ring buffer's records into counted stacks, with the targets as they were at the time.

use bytemuck::Zeroable;
use rustc_hash::FxHashMap;
use sampler_ebpf::python::code::describe_at;
use sampler_ebpf::records::{Code, NativeFrame, Sample, end};
use sampler_ebpf::unwind::Registers;

use super::host_walk::HostWalk;
use super::kernel::{Publisher, Record, SampleRecord};
use super::procfs::LiveMemory;
use super::sideband::Sideband;
use super::stack_copy::StackCopy;
use super::stacks::{NativeStack, Stacks};
use super::target::Processes;
use crate::ids::{Pid, Tid};
use crate::profile::health::Truncation;
use crate::python::CodeObject;

pub struct Reader {
    pub sideband: Sideband,
    pub processes: Processes,
    pub publisher: Publisher,
    pub stacks: Stacks,
    pub walked_in_kernel: u64,
    pub finished_on_host: u64,
    max_depth: u32,
    /// Every change up to this time is part of `processes`.
    applied_until_ns: u64,
    /// By CPU, since each CPU's pages and sample arrive in order.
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
            Some(Record::StackPage(page)) => self.copies.entry(page.cpu).or_default().add(page),
            Some(Record::Code(bytes)) => self.read_code(bytes),
            Some(Record::Unmapped(unmapped)) => {
                self.advance_to(unmapped.time_ns);
                self.processes.unmap(unmapped);
            }
            Some(Record::ThreadExit(exit)) => {
                self.advance_to(exit.time_ns);
                self.processes.count_exit(exit);
            }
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
        let native = if let Some(registers) = sample.deferred {
            self.finished_on_host += 1;
            sample.native.clone_into(&mut self.frames);
            let truncation = self.finish_walk(header, registers);
            NativeStack { frames: &self.frames, truncation }
        } else {
            self.walked_in_kernel += 1;
            let truncation = match header.native_end {
                end::TOO_DEEP => Some(Truncation::TooDeep),
                end::NOT_64_BIT => Some(Truncation::Not64Bit),
                _ => None,
            };
            NativeStack { frames: sample.native, truncation }
        };
        let (process, modules) = self.processes.sampled(Pid(header.pid));
        self.stacks.add(sample, &native, process, modules);
    }

    fn finish_walk(&mut self, header: &Sample, registers: &Registers) -> Option<Truncation> {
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
        let stack = self.copies.entry(header.cpu).or_default().select(header.time_ns);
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
