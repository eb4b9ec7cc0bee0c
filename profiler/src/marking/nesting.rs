//! Pairs the beginnings and ends of calls on one track, and sums their exact figures as cProfile does.

use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::{Map, Value};

use crate::profile::Node;

pub type Name = Rc<str>;
/// A callee, and its caller or `None` for all of them.
pub type Pair = (Option<Name>, Name);

/// Names that are made up for each span would otherwise grow without end.
const MOST_PAIRS: usize = 1 << 18;

#[derive(Clone)]
pub struct Open {
    pub name: Name,
    pub start_ns: u64,
    pub arguments: Map<String, Value>,
    pub opener: Option<Name>,
    pub is_new_call: bool,
}

#[derive(Clone)]
struct Frame {
    open: Open,
    caller: Option<Name>,
    callees_ns: u64,
}

#[derive(Clone, Default)]
pub struct Sums {
    pub by_pair: IndexMap<Pair, Node, FxBuildHasher>,
    pub overflowed: bool,
}

#[derive(Clone, Default)]
pub struct Nesting {
    frames: Vec<Frame>,
    /// How many of the frames each pair has, which tells recursion.
    depths: FxHashMap<Pair, u32>,
}

impl Frame {
    fn pairs(&self) -> impl Iterator<Item = Pair> {
        [None].into_iter().chain(self.caller.clone().map(Some)).map(|caller| (caller, self.open.name.clone()))
    }
}

impl Nesting {
    pub fn innermost(&self) -> Option<Name> {
        self.frames.last().map(|frame| frame.open.name.clone())
    }

    pub fn begin(&mut self, open: Open) {
        let frame = Frame { open, caller: self.innermost(), callees_ns: 0 };
        frame.pairs().for_each(|pair| *self.depths.entry(pair).or_default() += 1);
        self.frames.push(frame);
    }

    /// Ends the latest of that name, which need not be the innermost: generators interleave spans.
    pub fn end(&mut self, name: &Name, time_ns: u64, sums: &mut Sums) -> Option<Open> {
        self.depths.get(&(None, name.clone()))?;
        let index = self.frames.iter().rposition(|frame| frame.open.name == *name)?;
        let frame = self.frames.remove(index);
        let length = time_ns.saturating_sub(frame.open.start_ns);
        if let Some(caller) = self.frames[..index].last_mut() {
            caller.callees_ns = caller.callees_ns.saturating_add(length);
        }
        for pair in frame.pairs() {
            let depth = self.depths.remove(&pair).unwrap_or(1) - 1;
            self.depths.extend((depth > 0).then(|| (pair.clone(), depth)));
            if sums.by_pair.len() >= MOST_PAIRS && !sums.by_pair.contains_key(&pair) {
                sums.overflowed = true;
                continue;
            }
            let (calls, outermost) = (u64::from(frame.open.is_new_call), u64::from(depth == 0));
            sums.by_pair.entry(pair).or_insert(Node::empty(0, 0)).add(&Node {
                own: length.saturating_sub(frame.callees_ns),
                total: length * outermost,
                calls,
                primitive_calls: calls * outermost,
                ..Node::empty(0, 0)
            });
        }
        Some(frame.open)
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
            nesting.begin(Open {
                name: name.clone(),
                start_ns,
                arguments: Map::new(),
                opener: None,
                is_new_call: true,
            });
        }
        assert!(nesting.end(&"h".into(), 35, &mut sums).is_none());
        [(&f, 60), (&g, 70), (&f, 100)].into_iter().for_each(|(name, time)| drop(nesting.end(name, time, &mut sums)));
        let figures =
            |pair: Pair| sums.by_pair.get(&pair).map(|node| (node.calls, node.primitive_calls, node.own, node.total));
        assert_eq!(figures((None, f.clone())), Some((2, 1, 70, 100)));
        assert_eq!(figures((None, g.clone())), Some((1, 1, 30, 60)));
        assert_eq!(figures((Some(g), f)), Some((1, 1, 30, 30)));
    }
}
