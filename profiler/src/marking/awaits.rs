//! Joins the steps of a traced coroutine across its awaits, which gives its elapsed time.
//!
//! An await counts for the total of every traced coroutine that it suspends, and for the own time
//! of the innermost. An async generator that has yielded awaits nothing.

use sampler_profile::markers::{COROUTINE, Shape, Times, Turn};
use serde_json::Value;

use super::collector::{Collector, MOST_ENTRIES, Place};
use super::name::Name;
use super::nesting::{Ended, Open};
use super::timeline::{Details, Entry};
use super::turns::Turns;

/// A coroutine's steps before the current one.
#[derive(Clone)]
pub struct EarlierSteps {
    /// The track of its task.
    place: Place,
    start_ns: u64,
    running_ns: u64,
    turns: Turns,
    /// The chain in which it awaits.
    awaited_at: Option<u32>,
    /// False if it began before the region.
    is_from_start: bool,
}

impl EarlierSteps {
    pub(super) fn add_step(&mut self, start_ns: u64, length_ns: u64) {
        self.running_ns = self.running_ns.saturating_add(length_ns);
        self.turns.begin(Turn { start_ns, awaited_at: self.awaited_at, ..Turn::default() });
        self.turns.last_until(start_ns + length_ns);
    }
}

/// A coroutine in an await.
#[derive(Clone)]
pub struct Suspended {
    /// It has no time or call of its own, and says which sums the await goes to.
    step: Ended,
    so_far: EarlierSteps,
    since_ns: u64,
}

impl Collector {
    /// `key` tells the coroutine from the others of its process, and `place` is its task's.
    pub(super) fn suspend(&mut self, mut step: Ended, key: u64, place: Place, time_ns: u64) {
        let suspended = &mut self.suspended[usize::from(place.pid == self.main_pid)];
        if suspended.len() >= MOST_ENTRIES {
            self.overflowed = true;
            return;
        }
        let Open { start_ns, is_new_call: is_from_start, .. } = step.open;
        let first = || EarlierSteps {
            place,
            start_ns,
            running_ns: 0,
            turns: Turns::default(),
            awaited_at: None,
            is_from_start,
        };
        let mut so_far = step.open.earlier.take().map_or_else(first, |earlier| *earlier);
        so_far.add_step(start_ns, step.times.total);
        so_far.awaited_at = None;
        step.open.is_new_call = false;
        suspended.insert((place.pid, key), Suspended { step, so_far, since_ns: time_ns });
    }

    pub(super) fn note_awaiting(&mut self, pid: u32, chain: u64, keys: &[u64]) {
        let awaited_at = self.await_chains.index(pid, Some(chain));
        for &key in keys {
            let suspended = self.suspended[usize::from(pid == self.main_pid)].get_mut(&(pid, key));
            suspended.into_iter().for_each(|suspended| suspended.so_far.awaited_at = awaited_at);
        }
    }

    /// `None` unless it was suspended by an await.
    pub(super) fn resume(&mut self, pid: u32, key: u64, name: &Name, time_ns: u64) -> Option<EarlierSteps> {
        let suspended = self.suspended[usize::from(pid == self.main_pid)].remove(&(pid, key));
        suspended.filter(|suspended| suspended.step.open.name == *name).map(|suspended| self.count(suspended, time_ns))
    }

    /// Ends the coroutines that outlast a region, in the main process or in the others.
    pub(super) fn end_awaits(&mut self, is_main_process: bool, time_ns: u64) {
        for suspended in std::mem::take(&mut self.suspended[usize::from(is_main_process)]).into_values() {
            let (name, end_ns) = (suspended.step.open.name.clone(), time_ns.max(suspended.since_ns));
            let steps = self.count(suspended, time_ns);
            self.keep_whole_call(&name, steps, end_ns);
        }
    }

    /// Puts a coroutine that has awaited on the timeline, from its first step to its last.
    pub(super) fn keep_whole_call(&mut self, name: &Name, steps: EarlierSteps, end_ns: u64) {
        let length_ns = end_ns.saturating_sub(steps.start_ns);
        if steps.is_from_start {
            self.call_times[0].add(name, length_ns);
        }
        if length_ns >= self.shortest_call_ns {
            let running_us = Value::from(steps.running_ns / 1000);
            let arguments = Box::new([("running_us".to_owned(), running_us)].into_iter().collect());
            let category = self.name(COROUTINE);
            self.timeline.keep(Entry {
                place: steps.place,
                category,
                name: name.clone(),
                time_ns: steps.start_ns,
                shape: Shape::Slice(length_ns),
                details: Details::of(Some(arguments), steps.turns),
            });
        }
    }

    fn count(&mut self, Suspended { step, so_far, since_ns }: Suspended, until_ns: u64) -> EarlierSteps {
        let total = until_ns.saturating_sub(since_ns);
        self.sums[0].add(
            &step,
            Times::default(),
            Times { own: if step.open.callee_awaits { 0 } else { total }, total },
        );
        so_far
    }
}
