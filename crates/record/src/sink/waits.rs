//! Gives each wait's time to its stack.

use super::Sink;
use super::wait_ledger::Part;
use crate::aggregation::Stacks;
use crate::health::Truncation;
use crate::source::{Sample, Wait};

/// A wait that goes on and is shorter than this, about 8 ms, may have no sample yet.
const YOUNG_WAIT_NS: u64 = 1 << 23;

impl Sink {
    pub fn end_wait(&mut self, wait: &Wait) {
        let part = self.waits.end(wait, &self.processes);
        self.count_part(wait, part);
    }

    /// Counts the listed waits so far. The rest of their time is counted later.
    pub(crate) fn count_unfinished_waits(&mut self) {
        let parts = self.waits.so_far(&self.processes);
        self.waits.count_from_list();
        let ready = parts.into_iter().filter(|(_, part)| part.aggregate.is_some() || part.weight >= YOUNG_WAIT_NS);
        ready.for_each(|(wait, part)| self.count_part(&wait, part));
    }

    /// The same for a copy of the stacks, and only for the waits that were walked.
    pub(crate) fn add_unfinished_waits_to(&self, stacks: &mut Stacks) {
        for (_, part) in self.waits.so_far(&self.processes) {
            if let Part { weight: weight @ 1.., start_ns, aggregate: Some(aggregate) } = part {
                stacks.add_weight(aggregate, weight, start_ns);
            }
        }
    }

    fn count_part(&mut self, wait: &Wait, part: Part) {
        let Part { weight: weight @ 1.., start_ns, aggregate } = part else { return };
        let aggregate = aggregate.unwrap_or_else(|| {
            self.frames.clear();
            self.counts.unwound_in_user_space += 1;
            self.counts.more_waits += 1;
            self.count(&Sample::of_wait(wait, &[]), Some(Truncation::WaitNotWalked))
        });
        self.stacks.add_weight(aggregate, weight, start_ns);
    }
}
