//! What a program said of itself while it was sampled: spans, traced calls, instants and counters.
//!
//! The names and the order of these fields are part of the recording's format.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::durations::{Durations, Spread};
use super::graph::estimate::{self, Lines};
use super::{Builder, CallGraph, Edge, Event, Function, Language, Node, Profile, Role, Thread};

/// In a stack, a span is a Python function of this file.
pub const SPAN_FILE: &str = "<span>";
/// The categories of spans, of traced calls or their steps, and of whole calls of coroutines that awaited.
pub const SPAN: &str = "span";
pub const CALL: &str = "call";
pub const COROUTINE: &str = "coroutine";
pub const ELAPSED: &str = "elapsed";
pub const RUNNING: &str = "running";
/// Past this, merging keeps the totals of later runs' spans and calls, and not each one.
const MOST_MERGED_MARKERS: usize = 1 << 21;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Markers {
    pub subjects: Vec<Subject>,
    pub tracks: Vec<Track>,
    /// By their starts.
    pub list: Vec<Marker>,
    /// Of all spans and traced calls, also those that `list` no longer has.
    pub calls: Vec<Calls>,
    /// Some were dropped.
    pub overflowed: bool,
    /// By subject, of all its calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub durations: Vec<(u32, Durations)>,
    /// The chains of coroutines that turns return into, each root first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaits: Vec<Vec<AwaitedAt>>,
}

/// A function's name, its file, and the line at which it awaits.
pub type AwaitedAt = (String, String, u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subject {
    /// Such as `span`, `call` or `gc`.
    pub category: String,
    pub name: String,
    pub file: String,
    pub line: u32,
}

/// A thread, or a task on one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Track {
    pub pid: u32,
    pub tid: u32,
    pub is_task: bool,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Row", into = "Row")]
pub struct Marker {
    pub subject: u32,
    pub track: u32,
    /// Since the run's start.
    pub time_ns: u64,
    pub shape: Shape,
    /// A JSON object, or empty.
    pub arguments: String,
    /// For a span in a task, and for a coroutine.
    pub turns: Vec<Turn>,
}

/// A stretch in which a call had its event loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "TurnRow", into = "TurnRow")]
pub struct Turn {
    /// Since the call's start.
    pub start_ns: u64,
    pub length_ns: u64,
    /// For how long it had been ready to run.
    pub ready_ns: u64,
    /// An index into [`Markers::awaits`].
    pub awaited_at: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// Its length in nanoseconds.
    Slice(u64),
    Instant,
    Counter(f64),
}

/// There may be millions, so they are stored without the names of their fields.
#[derive(Serialize, Deserialize)]
struct Row(u32, u32, u64, Shape, String, #[serde(default, skip_serializing_if = "Vec::is_empty")] Vec<Turn>);
type TurnRow = (u64, u64, u64, Option<u32>);

impl From<Row> for Marker {
    fn from(Row(subject, track, time_ns, shape, arguments, turns): Row) -> Self {
        Self { subject, track, time_ns, shape, arguments, turns }
    }
}

impl From<Marker> for Row {
    fn from(Marker { subject, track, time_ns, shape, arguments, turns }: Marker) -> Self {
        Self(subject, track, time_ns, shape, arguments, turns)
    }
}

impl From<TurnRow> for Turn {
    fn from((start_ns, length_ns, ready_ns, awaited_at): TurnRow) -> Self {
        Self { start_ns, length_ns, ready_ns, awaited_at }
    }
}

impl From<Turn> for TurnRow {
    fn from(Turn { start_ns, length_ns, ready_ns, awaited_at }: Turn) -> Self {
        (start_ns, length_ns, ready_ns, awaited_at)
    }
}

/// A subject's figures in nanoseconds: in all, or those due to one caller.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    pub caller: Option<u32>,
    /// Its function is an index into the subjects, as the caller is.
    pub figures: Node,
    /// The time for which it had its thread, where `figures` has more: a span in a task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running: Option<Times>,
    /// The time with its awaits, where `figures` has less: a coroutine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elapsed: Option<Times>,
}

/// In nanoseconds: without what it calls, and with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Times {
    pub own: u64,
    pub total: u64,
}

impl Times {
    pub fn add(&mut self, other: Self) {
        (self.own, self.total) = (self.own.saturating_add(other.own), self.total.saturating_add(other.total));
    }
}

/// The exact times of a traced function or a span, with all that it calls.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Seconds {
    pub running_seconds: f64,
    pub elapsed_seconds: f64,
}

impl Calls {
    /// Its figures with awaits, as event 0, and without them, as event 1.
    fn nodes(&self) -> [Node; 2] {
        [(0, self.elapsed), (1, self.running)].map(|(event, times)| {
            let Times { own, total } = times.unwrap_or(Times { own: self.figures.own, total: self.figures.total });
            Node { event, own, total, ..self.figures }
        })
    }
}

impl Markers {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.calls.is_empty() && self.durations.is_empty() && !self.overflowed
    }

    /// Whether every index is in range, and no time or sum is near overflow.
    pub fn is_sound(&self) -> bool {
        const LONGEST_NS: u64 = 1 << 61;
        let is_subject = |index: u32| (index as usize) < self.subjects.len();
        let is_sound = |marker: &Marker| {
            is_subject(marker.subject)
                && (marker.track as usize) < self.tracks.len()
                && marker.time_ns < LONGEST_NS
                && !matches!(marker.shape, Shape::Slice(LONGEST_NS..))
                && marker.turns.iter().all(|turn| {
                    turn.start_ns.max(turn.length_ns) < LONGEST_NS
                        && turn.awaited_at.is_none_or(|chain| (chain as usize) < self.awaits.len())
                })
        };
        let longest = |calls: &Calls| calls.nodes().iter().fold(0, |most, node| node.own.max(node.total).max(most));
        let sum = super::graph::sum(self.calls.iter().map(longest));
        self.list.iter().all(is_sound)
            && sum < LONGEST_NS
            && self.durations.iter().all(|(subject, _)| is_subject(*subject))
            && self.calls.iter().all(|calls| is_subject(calls.figures.function) && calls.caller.is_none_or(is_subject))
    }

    /// Adds those of a run that starts `offset_ns` after this one.
    pub fn append(&mut self, other: Self, offset_ns: u64) {
        let (subjects, tracks) = (self.subjects.len() as u32, self.tracks.len() as u32);
        let later =
            |turn: &Turn| Turn { awaited_at: turn.awaited_at.map(|chain| chain + self.awaits.len() as u32), ..*turn };
        let most_markers = MOST_MERGED_MARKERS.max(self.list.len()).max(other.list.len());
        self.list.extend(other.list.into_iter().map(|marker| Marker {
            subject: marker.subject + subjects,
            track: marker.track + tracks,
            time_ns: marker.time_ns.saturating_add(offset_ns),
            turns: marker.turns.iter().map(later).collect(),
            ..marker
        }));
        self.calls.extend(other.calls.iter().map(|calls| Calls {
            caller: calls.caller.map(|caller| caller + subjects),
            figures: Node { function: calls.figures.function + subjects, ..calls.figures },
            ..*calls
        }));
        self.durations.extend(other.durations.into_iter().map(|(subject, durations)| (subject + subjects, durations)));
        self.awaits.extend(other.awaits);
        self.subjects.extend(other.subjects);
        self.tracks.extend(other.tracks);
        self.overflowed |= other.overflowed || self.list.len() > most_markers;
        self.list.truncate(most_markers);
    }

    /// How often each traced function and span was entered, by name and file.
    pub fn call_counts(&self) -> IndexMap<(&str, &str), u64> {
        let mut counts = IndexMap::<_, u64>::new();
        for Calls { figures, .. } in self.calls.iter().filter(|calls| calls.caller.is_none()) {
            let Subject { name, file, .. } = &self.subjects[figures.function as usize];
            let count = counts.entry((name.as_str(), file.as_str())).or_default();
            *count = count.saturating_add(figures.calls);
        }
        counts
    }

    /// By name and file.
    pub fn seconds(&self) -> FxHashMap<(&str, &str), Seconds> {
        let mut sums = FxHashMap::<_, Seconds>::default();
        for calls in self.calls.iter().filter(|calls| calls.caller.is_none()) {
            let Subject { name, file, .. } = &self.subjects[calls.figures.function as usize];
            let (sum, [elapsed, running]) = (sums.entry((name.as_str(), file.as_str())).or_default(), calls.nodes());
            sum.elapsed_seconds += elapsed.total as f64 / 1e9;
            sum.running_seconds += running.total as f64 / 1e9;
        }
        sums
    }

    /// By name and file.
    pub fn spreads(&self) -> FxHashMap<(&str, &str), Spread> {
        let mut sums = FxHashMap::<_, Durations>::default();
        for (subject, durations) in &self.durations {
            let Subject { name, file, .. } = &self.subjects[*subject as usize];
            sums.entry((name.as_str(), file.as_str())).or_default().append(durations);
        }
        sums.into_iter().filter_map(|(key, durations)| Some((key, durations.spread()?))).collect()
    }

    /// The exact figures as a profile of their own, like one that was read from pstats. Its event is
    /// [`ELAPSED`], and where something awaited it also has [`RUNNING`].
    pub fn traced(&self, of: &Profile) -> Profile {
        let (mut builder, mut lines) = (Builder::default(), Lines::default());
        // `None` for a name that its file defines more than once.
        let mut only_line = FxHashMap::default();
        for Subject { name, file, line, .. } in &self.subjects {
            only_line.entry((name, file)).or_insert(Some(line)).take_if(|known| *known != line);
        }
        let told_apart = |subject: &Subject| match only_line[&(&subject.name, &subject.file)] {
            Some(_) => subject.clone(),
            None => Subject { name: format!("{}:{}", subject.name, subject.line), ..subject.clone() },
        };
        let subjects: Vec<_> = self.subjects.iter().map(told_apart).collect();
        let mut function_of = |subject: u32| {
            let Subject { name, file, line, .. } = &subjects[subject as usize];
            let language = if file.is_empty() { Language::Native } else { Language::Python };
            let function =
                builder.function(Function { name: name.clone(), file: file.clone(), language, ..Function::default() });
            lines.of_function.insert(function, *line);
            function
        };
        let mut sums = IndexMap::<_, Node>::new();
        let has_awaits = self.calls.iter().any(|calls| calls.running.or(calls.elapsed).is_some());
        let names: &[&str] = if has_awaits { &[ELAPSED, RUNNING] } else { &[ELAPSED] };
        for calls in &self.calls {
            let (caller, function) = (calls.caller.map(&mut function_of), function_of(calls.figures.function));
            for node in &calls.nodes()[..names.len()] {
                sums.entry((caller, function, node.event)).or_insert(Node::empty(node.event, function)).add(node);
            }
        }
        let graph = CallGraph {
            nodes: sums.iter().filter(|((caller, ..), _)| caller.is_none()).map(|(_, &node)| node).collect(),
            edges: sums.iter().filter_map(|(&(caller, ..), &callee)| Some(Edge { caller: caller?, callee })).collect(),
        };
        let thread = builder.thread(Thread::default());
        estimate::add_stacks(&mut builder, thread, &graph, &lines);
        builder.finish(Profile {
            run: of.run.clone(),
            events: names.iter().map(|name| Event::recorded(name, Role::Elapsed)).collect(),
            call_graph: Some(graph),
            markers: Self { subjects, durations: self.durations.clone(), ..Self::default() },
            ..Profile::default()
        })
    }
}
