//! Gives each wait's time to its stack, and that of a wait for the GIL also to the holder's.

use sampler_system::ids::Pid;
use sampler_walker::python::Activity;

use super::Sink;
use super::gil_ledger::{Blame, Stretch};
use super::wait_ledger::Part;
use crate::Mode;
use crate::aggregation::{AggregateId, Stacks};
use crate::health::Truncation;
use crate::source::{Sample, SampleKind, Wait};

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
        let ready = parts.into_iter().filter(|(_, part)| part.walked.is_some() || part.weight >= YOUNG_WAIT_NS);
        ready.for_each(|(wait, part)| self.count_part(&wait, part));
        self.count_unfinished_callbacks();
    }

    /// The same for a copy of the stacks, and only for the waits that were walked.
    pub(crate) fn add_unfinished_waits_to(&self, stacks: &mut Stacks) {
        for (_, part) in self.waits.so_far(&self.processes) {
            if let Part { weight: weight @ 1.., start_ns, walked: Some(walked) } = part {
                stacks.add_weight(walked.aggregate, weight, start_ns);
            }
        }
    }

    fn count_part(&mut self, wait: &Wait, part: Part) {
        let Part { weight: weight @ 1.., start_ns, walked } = part else { return };
        let aggregate = walked.map(|walked| walked.aggregate).unwrap_or_else(|| {
            self.frames.clear();
            self.counts.unwound_in_user_space += 1;
            self.counts.more_waits += 1;
            self.count(&Sample::of_wait(wait, &[]), Some(Truncation::WaitNotWalked))
        });
        let throttled = wait.throttled_ns.saturating_mul(wait.stride).min(weight);
        if throttled > 0 {
            let for_quota = self.stacks.throttled_part(aggregate);
            self.stacks.add_weight(for_quota, throttled, start_ns);
        }
        if throttled < weight {
            self.stacks.add_weight(aggregate, weight - throttled, start_ns + throttled / wait.stride);
        }
        if let Some(walked) = walked {
            let stretch = Stretch { start_ns, end_ns: start_ns + weight / wait.stride, weight };
            self.follow_callback(wait.tid, walked.python_activity, stretch, aggregate);
            self.blame_gil_holder(wait.pid, walked.python_activity, stretch, aggregate);
        }
    }

    /// For a stretch of a thread's time, in which it may have held the GIL or waited for it.
    pub(super) fn blame_gil_holder(&mut self, pid: Pid, activity: Activity, stretch: Stretch, aggregate: AggregateId) {
        let blames = match self.events.mode {
            Mode::Wall if activity.has(Activity::AWAITS_GIL) => self.gil.add_wait((pid, activity.gil), stretch),
            Mode::Wall if activity.has(Activity::HOLDS_GIL) => {
                Vec::from_iter(self.gil.add_hold((pid, activity.gil), stretch, aggregate))
            }
            _ => return,
        };
        for Blame { holder, start_ns, weight } in blames {
            let blamed = self.stacks.add_derived(holder, SampleKind::GilBlame);
            self.stacks.add_weight(blamed, weight, start_ns);
        }
    }
}
