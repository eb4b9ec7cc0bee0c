//! Says which spans each thread was in at each time, and whether its samples were left out then.
//!
//! A thread's own spans label it from their start to their end. A task's spans label it only while
//! that task, or one that it started, has its turn, which the program reports at each switch.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use sampler_profile::markers::{Times, Turn};

use super::name::Name;
use super::turns::Turns;

/// The outermost are kept.
const MOST_SPANS: usize = 64;
/// Changes are forgotten once their samples are counted, so only records from the future reach this.
const MOST_CHANGES: usize = 1 << 23;

/// The function that opened a span, and the line at which it did.
#[derive(Clone)]
pub struct Opener {
    pub function: Name,
    pub line: u32,
}

/// Spans from the innermost outwards. States share the outer links, so a change costs one link.
type Chain = Option<Rc<Link>>;

struct Link {
    name: Name,
    /// If set, the span labels only the samples that have this on their stack.
    opener: Option<Opener>,
    outer: Chain,
}

#[derive(Clone, Default)]
pub struct State {
    pub is_left_out: bool,
    of_thread: Chain,
    of_task: Chain,
}

/// One thread's states.
#[derive(Clone, Default)]
pub struct History {
    pub is_main_process: bool,
    pid: u32,
    /// In order of time.
    changes: VecDeque<(u64, State)>,
    left_out_depth: u32,
    /// Its own open spans, each with the chain that ends in it.
    spans: Vec<(Name, Chain)>,
    /// The ids of the spans that have their turn, and whether each needs its opener on the stack.
    running: Vec<(u64, bool)>,
}

#[derive(Clone)]
struct TaskSpan {
    name: Name,
    opener: Opener,
    running: Times,
    turns: Turns,
}

/// Where and when a record was made.
#[derive(Clone, Copy)]
pub struct Origin {
    pub pid: u32,
    pub tid: u32,
    pub is_main_process: bool,
    pub time_ns: u64,
}

#[derive(Clone, Default)]
pub struct SpanHistory {
    threads: FxHashMap<u32, History>,
    /// The open ones, by pid and id.
    task_spans: FxHashMap<(u32, u64), TaskSpan>,
    stored_changes: usize,
    /// Grows with the memory that changes have taken since the start.
    pub changes_so_far: u64,
    pub overflowed: bool,
}

impl State {
    /// For samples of tasks, which are not of the one that has its turn.
    pub fn without_task_spans(self) -> Self {
        Self { of_task: None, ..self }
    }

    /// Outermost first. `is_on_stack` looks in the sample's stack.
    pub fn spans(&self, is_on_stack: impl Fn(&Opener) -> bool) -> Vec<Name> {
        let chains = [&self.of_task, &self.of_thread].into_iter();
        let links = chains.flat_map(|chain| std::iter::successors(chain.as_deref(), |link| link.outer.as_deref()));
        let links = links.filter(|link| link.opener.as_ref().is_none_or(&is_on_stack));
        let mut names: Vec<_> = links.map(|link| link.name.clone()).collect();
        names.reverse();
        names.truncate(MOST_SPANS);
        names
    }
}

impl History {
    /// The state at `time_ns`, and the time of the next change.
    pub fn at(&self, time_ns: u64) -> (State, u64) {
        let next = self.changes.partition_point(|change| change.0 <= time_ns);
        let state = next.checked_sub(1).map(|index| self.changes[index].1.clone()).unwrap_or_default();
        (state, self.changes.get(next).map_or(u64::MAX, |change| change.0))
    }

    fn push_span(&mut self, name: Name) {
        let outer = self.spans.last().and_then(|span| span.1.clone());
        let has_room = self.spans.len() < MOST_SPANS;
        let chain = if has_room { Some(Link { name: name.clone(), opener: None, outer }.into()) } else { outer };
        self.spans.push((name, chain));
    }

    fn is_idle(&self) -> bool {
        self.left_out_depth == 0 && self.spans.is_empty() && self.running.is_empty()
    }
}

impl SpanHistory {
    pub fn of(&self, tid: u32) -> Option<&History> {
        self.threads.get(&tid)
    }

    pub fn leave_out(&mut self, origin: Origin, is_left_out: bool) {
        let step = if is_left_out { 1 } else { -1 };
        self.change(origin, |thread| thread.left_out_depth = thread.left_out_depth.saturating_add_signed(step));
    }

    pub fn begin_span(&mut self, origin: Origin, name: Name) {
        self.change(origin, |thread| thread.push_span(name));
    }

    /// Ends the latest of that name, which need not be the innermost: generators interleave spans.
    pub fn end_span(&mut self, origin: Origin, name: &Name) {
        self.change(origin, |thread| {
            let Some(index) = thread.spans.iter().rposition(|span| span.0 == *name) else { return };
            thread.spans.split_off(index).into_iter().skip(1).for_each(|(name, _)| thread.push_span(name));
        });
    }

    /// It labels nothing until a switch names its `id`.
    pub fn begin_task_span(&mut self, pid: u32, id: u64, name: Name, opener: Opener) {
        self.task_spans
            .insert((pid, id), TaskSpan { name, opener, running: Times::default(), turns: Turns::default() });
    }

    /// Gives its turns, and their time.
    pub fn end_task_span(&mut self, origin: Origin, id: u64) -> (Turns, Times) {
        self.change(origin, |thread| thread.running.retain(|running| running.0 != id));
        self.task_spans.remove(&(origin.pid, id)).map(|span| (span.turns, span.running)).unwrap_or_default()
    }

    /// Gives `turn` to the spans `ids`, outermost first. Those in `doubtful` need their opener on the stack.
    pub fn switch(&mut self, origin: Origin, ids: &[u64], doubtful: &[u64], turn: Turn) {
        let running = ids.iter().take(MOST_SPANS).map(|id| (*id, doubtful.contains(id))).collect();
        self.change(origin, |thread| thread.running = running);
        for id in ids.iter().take(MOST_SPANS) {
            self.task_spans.get_mut(&(origin.pid, *id)).into_iter().for_each(|span| span.turns.begin(turn));
        }
    }

    fn change(&mut self, origin: Origin, change: impl FnOnce(&mut History)) {
        let Origin { pid, tid, is_main_process, time_ns } = origin;
        if self.stored_changes >= MOST_CHANGES {
            self.overflowed = true;
            return;
        }
        let thread = self.threads.entry(tid).or_default();
        // A signal handler may cut in between the reading of the clock and the record.
        let last_ns = thread.changes.back().map_or(time_ns, |change| change.0);
        let time_ns = time_ns.max(last_ns);
        for (index, (id, _)) in thread.running.iter().rev().enumerate() {
            if let Some(span) = self.task_spans.get_mut(&(thread.pid, *id)) {
                span.running
                    .add(Times { own: if index == 0 { time_ns - last_ns } else { 0 }, total: time_ns - last_ns });
                span.turns.last_until(time_ns);
            }
        }
        (thread.pid, thread.is_main_process) = (pid, is_main_process);
        change(thread);
        let of_task = thread.running.iter().fold(None, |outer, &(id, is_doubtful)| {
            let Some(TaskSpan { name, opener, .. }) = self.task_spans.get(&(pid, id)) else { return outer };
            Some(Rc::new(Link { name: name.clone(), opener: is_doubtful.then(|| opener.clone()), outer }))
        });
        let of_thread = thread.spans.last().and_then(|span| span.1.clone());
        thread.changes.push_back((time_ns, State { is_left_out: thread.left_out_depth > 0, of_thread, of_task }));
        self.stored_changes += 1;
        self.changes_so_far += 1 + thread.running.len() as u64;
    }

    /// Keeps only what is needed for times from `time_ns` on, in the main process or in the others.
    pub fn forget_before(&mut self, time_ns: u64, is_main_process: bool) {
        self.threads.retain(|_, thread| {
            if thread.is_main_process != is_main_process {
                return true;
            }
            let past = thread.changes.partition_point(|change| change.0 <= time_ns);
            let is_over = past == thread.changes.len() && thread.is_idle();
            self.stored_changes -= thread.changes.drain(..past.saturating_sub(usize::from(!is_over))).len();
            !is_over
        });
    }
}
