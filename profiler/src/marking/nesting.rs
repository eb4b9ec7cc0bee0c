//! Pairs the beginnings and ends of calls on one track, and sums their exact figures as cProfile does.

use std::collections::hash_map::Entry;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use sampler_profile::markers::Times;
use serde_json::{Map, Value};

use super::awaits::EarlierSteps;
use super::name::Name;
use super::turns::Turns;

/// A callee, and its caller or `None` for all of them.
pub type Pair = (Option<Name>, Name);

/// Names that are made up for each span would otherwise grow without end.
const MOST_PAIRS: usize = 1 << 18;

#[derive(Clone)]
pub struct Open {
    pub name: Name,
    /// The task on whose track it began, or 0.
    pub task: u64,
    /// Of a span in a task, and otherwise 0.
    pub id: u64,
    pub start_ns: u64,
    pub arguments: Map<String, Value>,
    pub is_new_call: bool,
    /// Of a coroutine that has awaited.
    pub earlier: Option<Box<EarlierSteps>>,
    /// Whether its latest callee is suspended in an await.
    pub callee_awaits: bool,
    /// Once it is over, for a span in a task or a coroutine.
    pub turns: Turns,
}

#[derive(Clone)]
struct Frame {
    open: Open,
    caller: Option<Name>,
    callees_ns: u64,
}

/// A span, a call, or one step of a generator or coroutine, that is over.
#[derive(Clone)]
pub struct Ended {
    pub open: Open,
    pub times: Times,
    /// The pairs that it counts for, and for each whether no outer frame does too.
    pairs: [Option<(Pair, bool)>; 2],
}

#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub calls: u64,
    pub primitive_calls: u64,
    pub running: Times,
    pub elapsed: Times,
}

#[derive(Clone, Default)]
pub struct Sums {
    pub by_pair: IndexMap<Pair, Figures, FxBuildHasher>,
    pub overflowed: bool,
}

#[derive(Clone, Default)]
pub struct Nesting {
    frames: Vec<Frame>,
    /// How many of the frames each pair has, which tells recursion.
    depths: FxHashMap<Pair, u32>,
}

impl Open {
    pub fn new(name: Name, start_ns: u64) -> Self {
        let (arguments, turns) = Default::default();
        Self {
            name,
            task: 0,
            id: 0,
            start_ns,
            arguments,
            is_new_call: false,
            earlier: None,
            callee_awaits: false,
            turns,
        }
    }
}

impl Frame {
    fn pairs(&self) -> [Option<Pair>; 2] {
        [Some(None), self.caller.clone().map(Some)].map(|caller| Some((caller?, self.open.name.clone())))
    }
}

impl Sums {
    pub fn add(&mut self, ended: &Ended, running: Times, elapsed: Times) {
        for (pair, is_outermost) in ended.pairs.iter().flatten() {
            if self.by_pair.len() >= MOST_PAIRS && !self.by_pair.contains_key(pair) {
                self.overflowed = true;
                continue;
            }
            let (calls, outermost) = (u64::from(ended.open.is_new_call), u64::from(*is_outermost));
            let figures = self.by_pair.entry(pair.clone()).or_default();
            figures.calls += calls;
            figures.primitive_calls += calls * outermost;
            figures.running.add(Times { total: running.total * outermost, ..running });
            figures.elapsed.add(Times { total: elapsed.total * outermost, ..elapsed });
        }
    }
}

impl Nesting {
    pub fn innermost(&self) -> Option<&Open> {
        self.frames.last().map(|frame| &frame.open)
    }

    pub fn note_whether_callee_awaits(&mut self, awaits: bool) {
        self.frames.last_mut().into_iter().for_each(|frame| frame.open.callee_awaits = awaits);
    }

    pub fn begin(&mut self, open: Open) {
        let frame = Frame { open, caller: self.innermost().map(|open| open.name.clone()), callees_ns: 0 };
        frame.pairs().into_iter().flatten().for_each(|pair| *self.depths.entry(pair).or_default() += 1);
        self.frames.push(frame);
    }

    /// Ends the latest of that name and id, which need not be the innermost: generators interleave spans.
    pub fn end(&mut self, name: &Name, id: u64, time_ns: u64) -> Option<Ended> {
        let is_it = |frame: &Frame| frame.open.id == id && frame.open.name == *name;
        if !is_it(self.frames.last()?) {
            self.depths.get(&(None, name.clone()))?;
        }
        let index = self.frames.iter().rposition(is_it)?;
        let frame = self.frames.remove(index);
        let length = time_ns.saturating_sub(frame.open.start_ns);
        if let Some(caller) = self.frames[..index].last_mut() {
            caller.callees_ns = caller.callees_ns.saturating_add(length);
        }
        let pairs = frame.pairs().map(|pair| {
            let Entry::Occupied(mut depth) = self.depths.entry(pair?) else { return None };
            *depth.get_mut() -= 1;
            Some(if *depth.get() == 0 { (depth.remove_entry().0, true) } else { (depth.key().clone(), false) })
        });
        Some(Ended {
            open: frame.open,
            times: Times { own: length.saturating_sub(frame.callees_ns), total: length },
            pairs,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recursion_counts_its_time_once() {
        let (mut nesting, mut sums) = (Nesting::default(), Sums::default());
        let [f, g]: [Name; 2] = ["f".into(), "g".into()];
        for (name, start_ns) in [(&f, 0), (&g, 10), (&f, 30)] {
            nesting.begin(Open { is_new_call: true, ..Open::new(name.clone(), start_ns) });
        }
        assert!(nesting.end(&"h".into(), 0, 35).is_none());
        for (name, time_ns) in [(&f, 60), (&g, 70), (&f, 100)] {
            let ended = nesting.end(name, 0, time_ns).unwrap();
            sums.add(&ended, ended.times, ended.times);
        }
        let figures = |pair: Pair| {
            sums.by_pair.get(&pair).map(|sum| (sum.calls, sum.primitive_calls, sum.running.own, sum.running.total))
        };
        assert_eq!(figures((None, f.clone())), Some((2, 1, 70, 100)));
        assert_eq!(figures((None, g.clone())), Some((1, 1, 30, 60)));
        assert_eq!(figures((Some(g), f)), Some((1, 1, 30, 30)));
    }
}
