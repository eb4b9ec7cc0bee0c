//! A finished, symbolized profile: its model, the views of it, and comparing. Nothing here does I/O.

mod builder;
mod choice;
pub mod columns;
pub mod compare;
mod copying;
pub mod coverage;
pub mod durations;
pub mod entries;
mod event;
pub mod filtered;
pub mod forked;
pub mod graph;
pub mod health;
mod identity;
pub mod intern;
pub mod labels;
mod mapping;
pub mod markers;
mod merge;
pub mod moment;
pub mod names;
mod own_code;
mod recount;
mod run;
mod selection;
mod short_paths;
mod sources;
mod split;
pub mod subsampling;
pub mod summary;
pub mod totals;
pub mod view;
mod wait_kind;

pub use builder::Builder;
pub use choice::Choice;
pub use copying::LocationCopies;
pub use event::{Event, Role, ShownAs};
use health::Health;
pub use mapping::{Mapping, unify_paths};
pub use merge::{check_alike, events_of, finest_unit, merge, merge_in_order, tidied, use_unit};
pub use recount::recount;
pub use run::{MemoryFacts, Resident, Run, Tag, Throttling};
pub use selection::GARBAGE_COLLECTOR;
use serde::{Deserialize, Serialize};
pub use short_paths::in_package;
pub use sources::{LARGEST_SOURCE_BYTES, Sources};
pub use split::Split;
pub use wait_kind::WaitKind;

/// Every index in it is valid, and it has at least one event.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub run: Run,
    /// `None` for a profile from another tool.
    pub health: Option<Health>,
    /// The first is the one to show where there is room for one.
    pub events: Vec<Event>,
    pub functions: Vec<Function>,
    pub locations: Vec<Location>,
    pub stacks: Vec<Stack>,
    pub threads: Vec<Thread>,
    /// The distinct sets of labels that samples have beside their thread's.
    pub label_sets: Vec<Vec<labels::Label>>,
    pub aggregates: Vec<AggregatedSample>,
    pub timeline: Timeline,
    pub markers: markers::Markers,
    /// For a file that held caller edges and no stacks, its exact figures. The stacks are then an
    /// estimate.
    pub call_graph: Option<CallGraph>,
    /// For a merged or filtered profile, the [runs](Self::runs) of those that it was made from.
    pub made_from: Vec<u64>,
}

impl Profile {
    pub fn warnings(&self) -> &[String] {
        self.health.as_ref().map_or(&[], |health| &health.warnings)
    }

    /// A stack's frames with those inlined into them, leaf first.
    pub fn lines_of<'a>(&'a self, stack: &'a Stack) -> impl DoubleEndedIterator<Item = Line> + Clone {
        stack.locations.iter().rev().flat_map(|&location| self.locations[location as usize].lines.iter().rev().copied())
    }

    /// Stores that it ended before the user meant it to. Only the first cause is kept.
    pub fn mark_cut_short(&mut self, cause: impl std::fmt::Display) {
        const CUT_SHORT: &str = "the recording was cut short";
        let warnings = &mut self.health.get_or_insert_default().warnings;
        if !warnings.iter().any(|warning| warning.starts_with(CUT_SHORT)) {
            warnings.insert(0, format!("{CUT_SHORT}: {cause:#}"));
        }
    }

    /// Refuses figures so large that sums of them could overflow, here or in a format that is written.
    pub fn check_totals(&self) -> anyhow::Result<()> {
        let mut sums = vec![0u64; self.events.len()];
        for aggregate in &self.aggregates {
            let sum = &mut sums[aggregate.event as usize];
            *sum = sum.saturating_add(aggregate.weight.max(aggregate.samples));
        }
        let fits = sums.into_iter().all(|sum| i64::try_from(sum).is_ok());
        anyhow::ensure!(fits, "the counts add up to more than the limit of 2^63; scale them down");
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    #[default]
    Native,
    Python,
    Kernel,
    /// No code, but the frame that `--by` gives a label's value.
    Label,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: String,
    /// The source file, or empty.
    pub file: String,
    /// The program or library. Python code has the default one.
    pub mapping: Mapping,
    pub language: Language,
    /// Part of the interpreter's evaluation loop or call machinery.
    pub is_plumbing: bool,
}

/// One frame of a real stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// For native code, where in its file execution goes on.
    pub address: u64,
    /// The function and those inlined into it, outermost first. Empty for a frame to leave out.
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    /// An index into [`Profile::functions`].
    pub function: u32,
    /// 0 where it is not known.
    pub number: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    /// Indexes into [`Profile::locations`], root first.
    pub locations: Vec<u32>,
    pub native_truncated: bool,
    pub python_truncated: bool,
}

/// What is not known is empty or 0. Past a limit, threads of the same names share one with no ids.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    pub process_name: String,
    pub name: String,
    pub pid: u32,
    pub tid: u32,
}

/// All the samples of one event that have the same thread, labels and stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AggregatedSample {
    pub event: u32,
    pub thread: u32,
    /// An index into [`Profile::label_sets`].
    pub labels: Option<u32>,
    pub stack: u32,
    /// 0 for an event that was not sampled.
    pub samples: u64,
    /// The sum of their periods, in the event's own unit.
    pub weight: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timeline {
    /// In order of time. Empty for a profile from another tool.
    pub timed_samples: Vec<TimedSample>,
    /// It was subsampled to fit, so a timed sample may stand for several samples.
    pub overflowed: bool,
    /// If it was subsampled, it still has every sample from before this time.
    pub whole_until_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedSample {
    /// Since the run's start. A weight that is a time is the stretch that starts here.
    pub time_ns: u64,
    /// An index into [`Profile::aggregates`].
    pub aggregate: u32,
    pub weight: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallGraph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

/// One function's weights of one event. `calls` is 0 where it is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub event: u32,
    pub function: u32,
    pub own: u64,
    pub total: u64,
    pub calls: u64,
    /// The calls that were not made from within the function itself.
    pub primitive_calls: u64,
}

/// The part of a callee's figures that is due to one caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edge {
    pub caller: u32,
    pub callee: Node,
}
