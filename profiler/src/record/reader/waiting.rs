//! The reader's part in waits: walking blocked threads, and giving each wait's time to its stack.

use bytemuck::Zeroable;
use sampler_ebpf::records::{Blocked, Sample, WAIT_EVENT, end};
use sampler_ebpf::waits::{LONG_NS, Wait};

use super::Reader;
use crate::profile::health::Truncation;
use crate::record::kernel::SampleRecord;
use crate::record::stacks::Stacks;
use crate::record::waits::{Part, Waits};

impl Reader {
    pub(super) fn read_blocked(&mut self, blocked: &Blocked) {
        let is_blocked = |waits: &Option<Waits>| {
            waits.as_ref().is_some_and(|waits| waits.table.is_still_in(blocked.task, &blocked.wait))
        };
        if !is_blocked(&self.waits) {
            return;
        }
        self.advance_to(blocked.time_ns);
        let mut header = Sample { kernel_words: blocked.kernel_words as u8, ..header_of(&blocked.wait) };
        let Some((truncation, python)) = self.walk_stopped_thread(&mut header, &blocked.user) else { return };
        // Had it run meanwhile, the frames might be of two different stacks.
        if is_blocked(&self.waits) {
            (self.finished_on_host, self.waits_taken_here) = (self.finished_on_host + 1, self.waits_taken_here + 1);
            let sample = SampleRecord { python: &python, ..SampleRecord::in_kernel(&header, &blocked.kernel) };
            let tally = self.count(&sample, truncation);
            self.waits.iter_mut().for_each(|waits| waits.begin(header.tid, blocked.wait.start_ns, tally));
        }
    }

    /// The kernel walks a wait at its end without knowing whether the reader has done so. Passes over
    /// such a second sample, and says whether this was one.
    pub(super) fn skip_if_repeated(&mut self, header: &Sample) -> bool {
        let is_repeated = header.event == WAIT_EVENT
            && self.waits.as_ref().is_some_and(|waits| waits.has_walked(header.tid, header.period));
        if is_repeated {
            self.received[usize::from(WAIT_EVENT)] += 1;
            self.waits_taken_here -= 1;
        }
        is_repeated
    }

    pub(super) fn end_wait(&mut self, wait: &Wait) {
        if let Some(part) = self.waits.as_mut().map(|waits| waits.end(wait, &self.processes)) {
            self.count_part(wait, part);
        }
    }

    /// Counts the listed waits so far. The rest of their time is counted later.
    pub fn count_unfinished_waits(&mut self) {
        let Some(waits) = &mut self.waits else { return };
        let parts = waits.so_far(&self.processes);
        waits.count_from_list();
        // One that began a moment ago has no sample yet.
        let ready = parts.into_iter().filter(|(_, part)| part.tally.is_some() || part.weight >= LONG_NS);
        ready.for_each(|(wait, part)| self.count_part(&wait, part));
    }

    /// The same for a copy of the stacks, and only for the waits that were walked.
    pub fn add_unfinished_waits_to(&self, stacks: &mut Stacks) {
        for (_, part) in self.waits.iter().flat_map(|waits| waits.so_far(&self.processes)) {
            if let Part { weight: weight @ 1.., start_ns, tally: Some(tally) } = part {
                stacks.add_weight(tally, weight, start_ns);
            }
        }
    }

    fn count_part(&mut self, wait: &Wait, part: Part) {
        let Part { weight: weight @ 1.., start_ns, tally } = part else { return };
        let tally = tally.unwrap_or_else(|| {
            self.frames.clear();
            (self.finished_on_host, self.waits_taken_here) = (self.finished_on_host + 1, self.waits_taken_here + 1);
            self.count(&SampleRecord::in_kernel(&header_of(wait), &[]), Some(Truncation::WaitNotWalked))
        });
        self.stacks.add_weight(tally, weight, start_ns);
    }
}

/// The header that the kernel would have sent, had it walked this wait.
fn header_of(wait: &Wait) -> Sample {
    let Wait { pid, tid, start_ns: time_ns, thread_name, .. } = *wait;
    Sample { pid, tid, time_ns, thread_name, event: WAIT_EVENT, python_end: end::ABSENT, ..Sample::zeroed() }
}
