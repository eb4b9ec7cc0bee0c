//! The Callgrind format, of valgrind and KCachegrind: costs by source line, and calls between functions.

mod chains;
mod contexts;
mod costs;
mod parse;
mod read;
mod write;

use self::read::{read, recognizes};
use self::write::write;
use crate::Format;
use crate::format::Reader;

impl Format {
    pub const CALLGRIND: Self = Self {
        options: &["show", "by"],
        implied_options: &["lines"],
        reader: Some(Reader { is_text: true, recognizes, read }),
        ..Self::new(
            "callgrind",
            "Costs by line and call, for KCachegrind and callgrind_annotate",
            &[".callgrind"],
            write,
        )
    };
}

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
