//! Adds up samples from many windows, with spans as their root frames. The sums are exact, and only
//! the timeline beside them is subsampled.

use rustc_hash::{FxHashMap, FxHashSet};
use sampler_profile::markers::SPAN_FILE;
use sampler_profile::subsampling::TimelineBuilder;
use sampler_profile::{
    AggregatedSample, Builder, Event, Function, Language, LocationCopies, Profile, Stack, Thread, TimedSample,
};

use super::name::Name;
use super::pieces::Piece;

/// As in one recording, later threads are told apart by name alone.
const MOST_THREADS_WITH_IDS: usize = 4096;

#[derive(Clone)]
pub struct Kept {
    pub builder: Builder,
    /// On the records' clock.
    pub timeline: TimelineBuilder,
    threads_with_ids: FxHashSet<Thread>,
}

/// Copies only the parts of a profile that are used, so that no name from outside the regions is left.
pub struct Copier<'a> {
    from: &'a Profile,
    to: &'a mut Kept,
    locations: LocationCopies<'a>,
    threads: Vec<Option<u32>>,
    stacks: FxHashMap<(u32, Vec<Name>), u32>,
}

impl Kept {
    pub fn new(events: &[Event]) -> Self {
        let timeline = TimelineBuilder::for_events(events);
        Self { builder: Builder::default(), timeline, threads_with_ids: FxHashSet::default() }
    }

    pub fn copier<'a>(&'a mut self, from: &'a Profile) -> Copier<'a> {
        let (locations, threads) = (LocationCopies::new(from), vec![None; from.threads.len()]);
        Copier { from, to: self, locations, threads, stacks: FxHashMap::default() }
    }

    fn thread(&mut self, thread: &Thread) -> u32 {
        if self.threads_with_ids.len() < MOST_THREADS_WITH_IDS {
            self.threads_with_ids.insert(thread.clone());
        }
        let (pid, tid) = if self.threads_with_ids.contains(thread) { (thread.pid, thread.tid) } else { (0, 0) };
        self.builder.thread(Thread { pid, tid, ..thread.clone() })
    }
}

impl Copier<'_> {
    pub fn add_piece(&mut self, Piece { from_ns, aggregate, spans, .. }: Piece) {
        let index = self.add_aggregate(aggregate, spans);
        self.to
            .timeline
            .add(aggregate.event as u8, TimedSample { time_ns: from_ns, aggregate: index, weight: aggregate.weight });
    }

    /// Gives its new index, and leaves the timeline alone.
    pub fn add_aggregate(&mut self, aggregate: AggregatedSample, spans: Vec<Name>) -> u32 {
        let Self { from, to, locations, threads, stacks } = self;
        let stack = *stacks.entry((aggregate.stack, spans)).or_insert_with_key(|(stack, spans)| {
            let (stack, builder) = (&from.stacks[*stack as usize], &mut to.builder);
            let mut frames: Vec<_> = spans.iter().map(|name| span_location(name, builder)).collect();
            frames.extend(stack.locations.iter().map(|&index| locations.of(index, builder)));
            builder.stack(Stack { locations: frames, ..*stack })
        });
        let thread = aggregate.thread as usize;
        let thread = *threads[thread].get_or_insert_with(|| to.thread(&from.threads[thread]));
        let labels = to.builder.labels(from.label_set(&aggregate));
        to.builder.aggregate(AggregatedSample { thread, labels, stack, ..aggregate })
    }
}

fn span_location(name: &str, builder: &mut Builder) -> u32 {
    let (name, file) = (name.to_owned(), SPAN_FILE.to_owned());
    builder.frame(Function { name, file, language: Language::Python, ..Function::default() })
}
