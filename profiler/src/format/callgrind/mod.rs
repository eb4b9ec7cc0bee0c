//! The Callgrind format, of valgrind and KCachegrind: costs by source line, and calls between functions.

mod chains;
mod contexts;
mod costs;
mod parse;
mod read;
mod write;

pub use read::{read, recognizes};
pub(super) use write::write;

/// How the `creator:` line of our own files starts.
const CREATOR: &str = "sampler ";

/// One weight for each event. Those missing at the end are 0.
#[derive(Clone, Default)]
struct Costs(Vec<u64>);

impl Costs {
    fn of(&self, event: usize) -> u64 {
        self.0.get(event).copied().unwrap_or(0)
    }

    fn add(&mut self, event: usize, weight: u64) {
        if weight > 0 {
            self.0.resize(self.0.len().max(event + 1), 0);
            self.0[event] = self.0[event].saturating_add(weight);
        }
    }

    fn add_all(&mut self, weights: &[(usize, u64)]) {
        weights.iter().for_each(|&(event, weight)| self.add(event, weight));
    }
}

#[derive(Default)]
struct Call {
    count: u64,
    costs: Costs,
}
