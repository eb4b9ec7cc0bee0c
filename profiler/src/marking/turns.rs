//! The turns that a call in a task has had on its event loop, and the awaits that they return from.

use rustc_hash::FxHashMap;
use sampler_profile::intern::{Interner, intern};
use sampler_profile::markers::{AwaitedAt, Turn};

/// Further turns of one call, such as a WebSocket's, are joined to its last.
const MOST_TURNS: usize = 1 << 14;
const MOST_CHAIN_BYTES: usize = 64 << 20;

/// Their starts are on the records' clock.
#[derive(Clone, Default)]
pub struct Turns(pub Vec<Turn>);

impl Turns {
    /// `turn` has no length yet. One that starts where the last ends, and returns from no await, is the same.
    pub fn begin(&mut self, turn: Turn) {
        let goes_on = |last: &Turn| turn.awaited_at.is_none() && last.start_ns + last.length_ns == turn.start_ns;
        if !self.0.last().is_some_and(goes_on) && self.0.len() < MOST_TURNS {
            self.0.push(turn);
        }
    }

    pub fn last_until(&mut self, time_ns: u64) {
        if let Some(last) = self.0.last_mut() {
            last.length_ns = time_ns.saturating_sub(last.start_ns);
        }
    }
}

#[derive(Clone, Default)]
pub struct AwaitChains {
    /// By pid and the number that the process gave it.
    indexes: FxHashMap<(u32, u64), u32>,
    pub chains: Interner<Vec<AwaitedAt>>,
    bytes: usize,
}

impl AwaitChains {
    pub fn add(&mut self, pid: u32, number: u64, chain: &Vec<AwaitedAt>) {
        if self.bytes < MOST_CHAIN_BYTES && !chain.is_empty() {
            self.bytes += chain.iter().map(|frame| size_of_val(frame) + frame.0.len() + frame.1.len()).sum::<usize>();
            self.indexes.insert((pid, number), intern(&mut self.chains, chain));
        }
    }

    pub fn index(&self, pid: u32, number: Option<u64>) -> Option<u32> {
        self.indexes.get(&(pid, number?)).copied()
    }
}
