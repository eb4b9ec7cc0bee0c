//! Puts a profile together, storing each distinct part once.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::mapping::ModulePaths;
use super::{AggregatedSample, Function, Line, Location, Profile, Stack, Thread};
use crate::intern::{Interner, intern};
use crate::labels::Label;

/// The event, thread, label set and stack of some samples.
type Key = (u32, u32, Option<u32>, u32);

/// Each method gives the index that the part has in the finished profile.
#[derive(Clone, Default)]
pub struct Builder {
    functions: Interner<Function>,
    module_paths: ModulePaths,
    locations: Interner<Location>,
    stacks: Interner<Stack>,
    threads: Interner<Thread>,
    label_sets: Interner<Vec<Label>>,
    aggregates: IndexMap<Key, (u64, u64), FxBuildHasher>,
}

impl Builder {
    /// Spares the growing of tables, where the number of stacks is known.
    pub fn with_room_for(stacks: usize) -> Self {
        let mut builder = Self::default();
        builder.stacks.reserve(stacks);
        builder.aggregates.reserve(stacks);
        builder
    }

    /// Copies of one build are one module, whatever their paths.
    pub fn function(&mut self, mut function: Function) -> u32 {
        self.module_paths.unify(&mut function);
        self.functions.insert_full(function).0 as u32
    }

    pub fn location(&mut self, location: Location) -> u32 {
        self.locations.insert_full(location).0 as u32
    }

    /// A location that is a function and nothing more: no address, and no line.
    pub fn frame(&mut self, function: Function) -> u32 {
        let function = self.function(function);
        self.location(Location { address: 0, lines: vec![Line { function, number: 0 }] })
    }

    pub fn stack(&mut self, stack: Stack) -> u32 {
        self.stacks.insert_full(stack).0 as u32
    }

    pub fn thread(&mut self, thread: Thread) -> u32 {
        self.threads.insert_full(thread).0 as u32
    }

    /// Once there are `most`, a new thread loses its ids.
    pub fn thread_within(&mut self, most: usize, thread: Thread) -> u32 {
        let keeps_ids = self.threads.len() < most || self.threads.contains(&thread);
        self.thread(if keeps_ids { thread } else { Thread { pid: 0, tid: 0, ..thread } })
    }

    pub fn labels(&mut self, set: &[Label]) -> Option<u32> {
        (!set.is_empty()).then(|| intern(&mut self.label_sets, set))
    }

    /// Adds to any earlier samples of the same event, thread, labels and stack.
    pub fn aggregate(
        &mut self,
        AggregatedSample { event, thread, labels, stack, samples, weight }: AggregatedSample,
    ) -> u32 {
        let entry = self.aggregates.entry((event, thread, labels, stack));
        let index = entry.index() as u32;
        let sum = entry.or_default();
        *sum = (sum.0.saturating_add(samples), sum.1.saturating_add(weight));
        index
    }

    /// Takes the events, and all else that was not built here, from `rest`.
    pub fn finish(self, rest: Profile) -> Profile {
        let aggregates = self.aggregates.into_iter();
        Profile {
            functions: self.functions.into_iter().collect(),
            locations: self.locations.into_iter().collect(),
            stacks: self.stacks.into_iter().collect(),
            threads: self.threads.into_iter().collect(),
            label_sets: self.label_sets.into_iter().collect(),
            aggregates: aggregates
                .map(|((event, thread, labels, stack), (samples, weight))| AggregatedSample {
                    event,
                    thread,
                    labels,
                    stack,
                    samples,
                    weight,
                })
                .collect(),
            ..rest
        }
    }
}
