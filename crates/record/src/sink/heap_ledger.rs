//! The sampled blocks and the mappings that the targets hold, and the moment at which their sum was highest.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use sampler_profile::Resident;
use sampler_system::ids::Pid;

use super::holding::{Holding, Rise};
use crate::aggregation::{AggregateId, Stacks};
use crate::source::{Allocated, Allocation, BlockKey, Release, SampleKind};

const MOST_MAPPINGS: usize = 1 << 18;
/// When all targets have ended, those that did so this close to the last count as having ended with it.
const TOGETHER_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct HeapLedger {
    heaps: FxHashMap<Pid, Heap>,
    /// Those of ended programs, for as long as they can matter.
    ended: Vec<Ended>,
    held: u64,
    peak: u64,
    peak_ns: u64,
    /// No two changes get the same time, so that each is clearly before or after the peak.
    last_ns: u64,
    /// When the recording ended. From then on, a stack's allocations only make up for what it frees.
    pub ended_ns: Option<u64>,
}

#[derive(Default)]
struct Heap {
    blocks: FxHashMap<u64, Block>,
    /// By their starts, their ends.
    mappings: BTreeMap<u64, (u64, AggregateId)>,
    holdings: FxHashMap<AggregateId, Holding>,
    held: u64,
    /// From when its probes were attached.
    first_resident_bytes: Option<u64>,
    /// The latest few. One may fall between a `free` and the return of its pages, so their median counts.
    readings: Vec<Resident>,
}

struct Block {
    aggregate: AggregateId,
    weight: u64,
    key: BlockKey,
}

struct Ended {
    time_ns: u64,
    has_exited: bool,
    heap: Heap,
}

impl HeapLedger {
    pub fn has_mapping_at(&self, pid: Pid, address: u64) -> bool {
        let before = self.heaps.get(&pid).and_then(|heap| heap.mappings.range(..=address).next_back());
        before.is_some_and(|(_, &(end, _))| address < end)
    }

    /// False if there was no room to follow it.
    pub fn allocate(&mut self, pid: Pid, time_ns: u64, aggregate: AggregateId, allocation: &Allocation) -> bool {
        let Allocation { allocated, weight, replaces, .. } = *allocation;
        let (time_ns, peak_ns) = (self.tick(time_ns), self.peak_ns);
        let heap = self.heaps.entry(pid).or_default();
        let before = heap.held;
        let is_followed = match allocated {
            Allocated::Block { id, .. } => id.is_some(),
            Allocated::Mapping { .. } | Allocated::ResizedMapping { .. } => heap.mappings.len() < MOST_MAPPINGS,
        };
        // The growth comes before the release, so that only their difference is new.
        if is_followed {
            heap.holdings.entry(aggregate).or_default().add(Rise { time_ns, bytes: weight });
            heap.held += weight;
        }
        heap.release(replaces, peak_ns);
        match allocated {
            Allocated::Block { id: Some(id), key } => drop(heap.blocks.insert(id, Block { aggregate, weight, key })),
            Allocated::Mapping { start } | Allocated::ResizedMapping { start } if is_followed => {
                // Whatever was there has been unmapped in a way that no probe sees.
                heap.release(Release { block: 0, start, length: weight }, peak_ns);
                heap.mappings.insert(start, (start.saturating_add(weight), aggregate));
            }
            _ => {}
        }
        self.held = self.held - before + heap.held;
        if self.held > self.peak && self.is_recorded(time_ns) {
            (self.peak, self.peak_ns) = (self.held, time_ns);
        }
        is_followed
    }

    pub fn release(&mut self, pid: Pid, release: Release) {
        if let Some(heap) = self.heaps.get_mut(&pid) {
            self.held -= heap.held;
            heap.release(release, self.peak_ns);
            self.held += heap.held;
        }
    }

    pub fn is_recorded(&self, time_ns: u64) -> bool {
        self.ended_ns.is_none_or(|ended_ns| time_ns <= ended_ns)
    }

    fn tick(&mut self, time_ns: u64) -> u64 {
        self.last_ns = time_ns.max(self.last_ns + 1);
        self.last_ns
    }

    /// At an exit or an exec. Gives the blocks that the source need no longer follow.
    pub fn end_program(&mut self, pid: Pid, time_ns: u64, has_exited: bool) -> Vec<(BlockKey, u64)> {
        let Some(mut heap) = self.heaps.remove(&pid) else { return Vec::new() };
        self.held -= heap.held;
        heap.mappings.clear();
        let blocks = std::mem::take(&mut heap.blocks).into_iter().map(|(id, block)| (block.key, id)).collect();
        let (time_ns, peak_ns) = (self.tick(time_ns), self.peak_ns);
        self.ended.retain(|old| old.time_ns + TOGETHER_NS > time_ns || old.at_peak(peak_ns).next().is_some());
        self.ended.push(Ended { time_ns, has_exited, heap });
        blocks
    }

    /// Those whose resident size is being compared.
    pub fn watched(&self) -> impl Iterator<Item = Pid> {
        self.heaps.iter().filter(|(_, heap)| heap.first_resident_bytes.is_some()).map(|(&pid, _)| pid)
    }

    /// The first reading is the one that growth is measured from.
    pub fn note_resident(&mut self, pid: Pid, bytes: u64) {
        let heap = self.heaps.entry(pid).or_default();
        if let Some(first) = heap.first_resident_bytes {
            heap.readings.insert(0, Resident { growth_bytes: bytes as i64 - first as i64, seen_bytes: heap.held });
            heap.readings.truncate(3);
        }
        heap.first_resident_bytes.get_or_insert(bytes);
    }

    /// A process that has exited holds nothing. But where that ends the recording, its last state is the answer.
    fn retaining(&self, all_have_ended: bool) -> impl Iterator<Item = &Heap> {
        let last_ns = self.ended.last().map_or(0, |last| last.time_ns);
        let is_among_last = move |ended: &&Ended| ended.has_exited && ended.time_ns + TOGETHER_NS > last_ns;
        let last = self.ended.iter().filter(is_among_last).filter(move |_| all_have_ended);
        self.heaps.values().chain(last.map(|ended| &ended.heap))
    }

    pub fn resident(&self, all_have_ended: bool) -> Option<Resident> {
        self.retaining(all_have_ended).filter_map(Heap::resident).reduce(Resident::plus)
    }

    /// Counts what is retained, and what was held at the peak. `stacks` must have this ledger's aggregates.
    pub fn add_to(&self, stacks: &mut Stacks, all_have_ended: bool) {
        let mut add = |kind, (aggregate, rise): (AggregateId, &Rise)| {
            let derived = stacks.add_derived(aggregate, kind);
            stacks.add_weight(derived, rise.bytes, rise.time_ns);
        };
        for (&aggregate, holding) in self.retaining(all_have_ended).flat_map(|heap| &heap.holdings) {
            let recorded = holding.now().iter().filter(|rise| self.is_recorded(rise.time_ns));
            recorded.for_each(|rise| add(SampleKind::Retained, (aggregate, rise)));
        }
        let living = self.heaps.values().flat_map(|heap| heap.at_peak(self.peak_ns));
        let ended = self.ended.iter().flat_map(|ended| ended.at_peak(self.peak_ns));
        living.chain(ended).for_each(|part| add(SampleKind::Peak, part));
    }

    /// What is held stays, and the search for the peak starts anew.
    pub fn next_window(&mut self, now_ns: u64, mut carry_over: impl FnMut(AggregateId) -> AggregateId) {
        (self.peak, self.peak_ns) = (self.held, self.tick(0));
        self.ended.retain(|ended| ended.time_ns + TOGETHER_NS > now_ns);
        for heap in self.heaps.values_mut().chain(self.ended.iter_mut().map(|ended| &mut ended.heap)) {
            heap.holdings.retain(|_, holding| !holding.now().is_empty());
            let renamed: FxHashMap<_, _> = heap.holdings.keys().map(|&old| (old, carry_over(old))).collect();
            heap.holdings = heap.holdings.drain().map(|(old, holding)| (renamed[&old], holding)).collect();
            let blocks = heap.blocks.values_mut().map(|block| &mut block.aggregate);
            let mappings = heap.mappings.values_mut().map(|(_, aggregate)| aggregate);
            blocks.chain(mappings).for_each(|aggregate| *aggregate = renamed[aggregate]);
        }
    }
}

impl Heap {
    fn resident(&self) -> Option<Resident> {
        let mut readings = self.readings.clone();
        readings.sort_by_key(|reading| reading.growth_bytes - reading.seen_bytes as i64);
        readings.get(readings.len() / 2).copied()
    }

    fn release(&mut self, Release { block, start, length }: Release, peak_ns: u64) {
        let mut freed = Vec::from_iter(self.blocks.remove(&block).map(|block| (block.aggregate, block.weight)));
        let end = start.saturating_add(length);
        while let Some((&from, &(to, aggregate))) = self.mappings.range(..end).next_back()
            && to > start
            && length > 0
        {
            self.mappings.remove(&from);
            self.mappings.extend((from < start).then_some((from, (start, aggregate))));
            self.mappings.extend((to > end).then_some((end, (to, aggregate))));
            freed.push((aggregate, to.min(end) - from.max(start)));
        }
        for (aggregate, bytes) in freed {
            self.holdings.entry(aggregate).or_default().release(bytes, peak_ns);
            self.held -= bytes;
        }
    }

    fn at_peak(&self, peak_ns: u64) -> impl Iterator<Item = (AggregateId, &Rise)> {
        let holdings = self.holdings.iter();
        holdings.flat_map(move |(&aggregate, holding)| holding.at_peak(peak_ns).map(move |rise| (aggregate, rise)))
    }
}

impl Ended {
    fn at_peak(&self, peak_ns: u64) -> impl Iterator<Item = (AggregateId, &Rise)> {
        (self.time_ns > peak_ns).then(|| self.heap.at_peak(peak_ns)).into_iter().flatten()
    }
}
