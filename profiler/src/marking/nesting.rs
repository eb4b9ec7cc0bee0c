//! Pairs the beginnings and ends of calls on one track.

use rustc_hash::FxHashMap;
use sampler_profile::markers::Times;

use super::awaits::EarlierSteps;
use super::name::Name;
use super::record::Arguments;
use super::sums::{Rows, Sums};

/// Rows whose calls have all ended keep their depth of 0, since they are likely to be called again.
const MOST_IDLE_ROWS: usize = 1024;

#[derive(Clone)]
pub struct Open {
    pub name: Name,
    /// The task on whose track it began, or 0.
    pub task: u64,
    /// Of a span in a task, and otherwise 0.
    pub id: u64,
    pub start_ns: u64,
    pub arguments: Arguments,
    pub is_new_call: bool,
    /// Of a coroutine that has awaited.
    pub earlier: Option<Box<EarlierSteps>>,
    /// Whether its latest callee is suspended in an await.
    pub callee_awaits: bool,
}

#[derive(Clone)]
struct Frame {
    open: Open,
    rows: Rows,
    callees_ns: u64,
}

/// A span, a call, or one step of a generator or coroutine, that is over.
#[derive(Clone)]
pub struct Ended {
    pub open: Open,
    pub times: Times,
    /// The rows that it counts for, and for each whether no outer frame does too.
    pub rows: [Option<(u32, bool)>; 2],
}

#[derive(Clone, Default)]
pub struct Nesting {
    frames: Vec<Frame>,
    /// How many of the frames each row of the sums has, which tells recursion.
    depths: FxHashMap<u32, u32>,
}

impl Open {
    pub fn new(name: Name, start_ns: u64) -> Self {
        Self {
            name,
            task: 0,
            id: 0,
            start_ns,
            arguments: None,
            is_new_call: false,
            earlier: None,
            callee_awaits: false,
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

    #[inline(always)]
    pub fn begin(&mut self, open: Open, sums: &mut Sums) {
        if self.depths.len() > MOST_IDLE_ROWS + 4 * self.frames.len() {
            self.depths.retain(|_, depth| *depth > 0);
        }
        let rows = sums.rows(self.innermost().map(|caller| &caller.name), &open.name);
        for &row in rows.iter().flatten() {
            *self.depths.entry(row).or_default() += 1;
        }
        self.frames.push(Frame { open, rows, callees_ns: 0 });
    }

    /// Ends the latest of that name and id, which need not be the innermost: generators interleave spans.
    #[inline(always)]
    pub fn end(&mut self, name: &Name, id: u64, time_ns: u64, sums: &Sums) -> Option<Ended> {
        let is_it = |frame: &Frame| frame.open.id == id && frame.open.name == *name;
        let (index, frame) = if is_it(self.frames.last()?) {
            (self.frames.len() - 1, self.frames.pop()?)
        } else {
            // This spares a deep stack the search for each call that began before the region.
            let is_open = |row| self.depths.get(&row).is_some_and(|&depth| depth > 0);
            let may_be_open = sums.callee_row(name).map_or(sums.overflowed, is_open);
            let index = may_be_open.then(|| self.frames.iter().rposition(is_it))??;
            (index, self.frames.remove(index))
        };
        let length = time_ns.saturating_sub(frame.open.start_ns);
        if let Some(caller) = self.frames[..index].last_mut() {
            caller.callees_ns = caller.callees_ns.saturating_add(length);
        }
        let mut leave = |row: u32| {
            let depth = self.depths.get_mut(&row)?;
            *depth -= 1;
            Some((row, *depth == 0))
        };
        let rows = [frame.rows[0].and_then(&mut leave), frame.rows[1].and_then(&mut leave)];
        Some(Ended {
            open: frame.open,
            times: Times { own: length.saturating_sub(frame.callees_ns), total: length },
            rows,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::marking::sums::Pair;

    #[test]
    fn recursion_counts_its_time_once() {
        let (mut nesting, mut sums) = (Nesting::default(), Sums::default());
        let [f, g]: [Name; 2] = ["f".into(), "g".into()];
        for (name, start_ns) in [(&f, 0), (&g, 10), (&f, 30)] {
            nesting.begin(Open { is_new_call: true, ..Open::new(name.clone(), start_ns) }, &mut sums);
        }
        assert!(nesting.end(&"h".into(), 0, 35, &sums).is_none());
        for (name, time_ns) in [(&f, 60), (&g, 70), (&f, 100)] {
            let ended = nesting.end(name, 0, time_ns, &sums).unwrap();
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
