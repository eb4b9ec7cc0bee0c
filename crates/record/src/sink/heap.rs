//! Counts allocations, and follows the processes that hold them.

use rustc_hash::FxHashMap;
use sampler_profile::Resident;
use sampler_profile::labels::Allocator;
use sampler_system::ids::Pid;
use sampler_walker::CodeAddress;

use super::Sink;
use crate::Mode;
use crate::access::ThreadMemory;
use crate::aggregation::Stacks;
use crate::health::Truncation;
use crate::source::{Allocated, Allocation, BlockKey, Change, ProcessEvent, Release, Sample, SampleKind};

/// The sizes of the arenas from which CPython takes its small objects, before 3.10 and since.
const ARENA_BYTES: [u64; 2] = [256 << 10, 1 << 20];

/// What a source that probes allocators has yet to hear of.
#[derive(Default)]
pub struct HeapNews {
    pub ended: Vec<Pid>,
    /// The processes that may have a new allocator. One that is new itself has the time of its fork.
    pub changed: FxHashMap<Pid, Option<u64>>,
    pub gone_blocks: Vec<(BlockKey, u64)>,
}

/// Of the current window.
#[derive(Default)]
pub(crate) struct AllocationCounts {
    pub taken: u64,
    pub unfollowed: u64,
    pub unfollowed_bytes: u64,
}

impl Sink {
    pub fn follows_memory(&self) -> bool {
        self.events.mode == Mode::Memory
    }

    pub fn take_heap_news(&mut self) -> HeapNews {
        std::mem::take(&mut self.heap_news)
    }

    pub fn release(&mut self, pid: Pid, release: Release) {
        self.heap.release(pid, release);
    }

    /// Its growth is measured from the first call.
    pub fn watch_resident_size(&mut self, pid: Pid) {
        if !self.heap.watched().any(|watched| watched == pid) {
            self.read_resident_size(pid);
        }
    }

    /// To be called before the event is applied.
    pub(super) fn follow_heap(&mut self, event: &ProcessEvent) {
        let &ProcessEvent { time_ns, pid, .. } = event;
        if !self.processes.is_concerned_by(event) {
            return;
        }
        match event.change {
            // A command is held until it has its probes.
            Change::Forked { parent } if self.processes.left_ns(parent).is_none() => {
                self.heap_news.changed.insert(pid, self.processes.follows_children().then_some(time_ns));
            }
            Change::Mapped { .. } => drop(self.heap_news.changed.entry(pid).or_default()),
            Change::Renamed { by_exec: true, .. } => {
                self.heap_news.gone_blocks.extend(self.heap.end_program(pid, time_ns, false));
            }
            Change::MainThreadExited | Change::Dropped { .. } => self.end_heap(pid, time_ns),
            _ => {}
        }
    }

    pub(super) fn end_heap(&mut self, pid: Pid, time_ns: u64) {
        self.heap_news.gone_blocks.extend(self.heap.end_program(pid, time_ns, true));
        self.heap_news.ended.push(pid);
    }

    /// A mapping that was resized counts only if it did before, since it may be a file's.
    pub(super) fn is_allocation_of_memory(&self, pid: Pid, allocation: &Allocation) -> bool {
        !matches!(allocation.allocated, Allocated::ResizedMapping { .. })
            || self.heap.has_mapping_at(pid, allocation.replaces.start)
    }

    /// Allocations go on arriving after the end. Without them, a buffer that is replaced by a larger one would seem
    /// to have been freed.
    pub(super) fn is_recorded(&self, sample: &Sample<'_>) -> bool {
        sample.kind() != SampleKind::Allocated || self.heap.is_recorded(sample.time_ns)
    }

    /// For a sample whose native frames are in `self.frames`.
    pub(super) fn count_allocation(&mut self, sample: &Sample<'_>, allocation: &Allocation, cut: Option<Truncation>) {
        let (pid, weight) = (sample.pid, allocation.weight);
        if let Some(leaf) = self.frames.first_mut().filter(|_| allocation.has_returned) {
            leaf.ip = CodeAddress::returning_to(leaf.ip.get());
        }
        let python = &self.processes.sampled(pid).0.image.python;
        let is_arena =
            ARENA_BYTES.contains(&weight) && self.frames.first().is_some_and(|leaf| python.is_interpreter_at(leaf.ip));
        let allocator = match allocation.allocated {
            Allocated::Block { .. } => Allocator::Malloc,
            Allocated::Mapping { .. } if is_arena => Allocator::PythonArena,
            Allocated::Mapping { .. } | Allocated::ResizedMapping { .. } => Allocator::Mmap,
        };
        let aggregate = self.count(&Sample { allocator: Some(allocator), ..*sample }, cut);
        let is_followed = self.heap.allocate(pid, sample.time_ns, aggregate, allocation);
        if !self.is_recorded(sample) {
            return self.stacks.take_back(aggregate);
        }
        self.stacks.add_weight(aggregate, weight, sample.time_ns);
        let counts = &mut self.counts.allocations;
        counts.taken += 1;
        if !is_followed {
            (counts.unfollowed, counts.unfollowed_bytes) = (counts.unfollowed + 1, counts.unfollowed_bytes + weight);
        }
    }

    pub(super) fn read_resident_sizes(&mut self) {
        if self.heap.ended_ns.is_none() {
            Vec::from_iter(self.heap.watched()).into_iter().for_each(|pid| self.read_resident_size(pid));
        }
    }

    /// Files' pages are left out, and those in swap are not.
    fn read_resident_size(&mut self, pid: Pid) {
        let status = self.access.status(pid.main_thread());
        let bytes = |name| Some(status.as_ref()?.field(name)?.strip_suffix(" kB")?.parse::<u64>().ok()? << 10);
        let mut memory = ThreadMemory(&*self.access, pid.main_thread());
        let is_ending = self.processes.interpreter_of(pid).is_some_and(|python| python.is_ending(&mut memory));
        if let Some(bytes) =
            ["RssAnon", "RssShmem", "VmSwap"].map(bytes).into_iter().sum::<Option<u64>>().filter(|_| !is_ending)
        {
            self.heap.note_resident(pid, bytes);
        }
    }

    pub(crate) fn resident(&self) -> Option<Resident> {
        self.heap.resident(self.processes.have_all_ended())
    }

    /// Adds `retained` and `peak` to the current window's stacks, or to a copy of them.
    pub(crate) fn with_held_memory(&self, mut stacks: Stacks) -> Stacks {
        self.heap.add_to(&mut stacks, self.processes.have_all_ended());
        stacks
    }
}
