//! The exact figures of calls, by callee and by caller, as cProfile has them.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use sampler_profile::markers::Times;

use super::name::Name;
use super::nesting::Ended;

/// A callee, and its caller or `None` for all of them.
pub type Pair = (Option<Name>, Name);
/// Where a call is counted: in its callee's row, and in its pair's. A row that did not fit is `None`.
pub type Rows = [Option<u32>; 2];

/// Names that are made up for each span would otherwise grow without end.
const MOST_PAIRS: usize = 1 << 18;

#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub calls: u64,
    pub primitive_calls: u64,
    pub running: Times,
    pub elapsed: Times,
    /// The callee's own row, which saves each call a second lookup.
    callee_row: Option<u32>,
}

#[derive(Clone, Default)]
pub struct Sums {
    pub by_pair: IndexMap<Pair, Figures, FxBuildHasher>,
    pub overflowed: bool,
}

impl Sums {
    pub fn rows(&mut self, caller: Option<&Name>, callee: &Name) -> Rows {
        let pair = (caller.cloned(), callee.clone());
        let (row, callee_row) = match self.by_pair.get_full(&pair) {
            Some((row, _, figures)) => (Some(row as u32), figures.callee_row),
            None => {
                let callee_row = caller.and_then(|_| self.rows(None, callee)[0]);
                let has_room = self.by_pair.len() < MOST_PAIRS;
                self.overflowed |= !has_room;
                let figures = Figures { callee_row, ..Figures::default() };
                (has_room.then(|| self.by_pair.insert_full(pair, figures).0 as u32), callee_row)
            }
        };
        if caller.is_some() { [callee_row, row] } else { [row, None] }
    }

    pub fn callee_row(&self, callee: &Name) -> Option<u32> {
        self.by_pair.get_index_of(&(None, callee.clone())).map(|row| row as u32)
    }

    pub fn add(&mut self, ended: &Ended, running: Times, elapsed: Times) {
        for &(row, is_outermost) in ended.rows.iter().flatten() {
            let (calls, outermost) = (u64::from(ended.open.is_new_call), u64::from(is_outermost));
            let figures = &mut self.by_pair[row as usize];
            figures.calls += calls;
            figures.primitive_calls += calls * outermost;
            figures.running.add(Times { total: running.total * outermost, ..running });
            figures.elapsed.add(Times { total: elapsed.total * outermost, ..elapsed });
        }
    }
}
