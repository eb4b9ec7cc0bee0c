//! Keeps track of which part of each wait has been counted, so that none counts twice across windows and pauses.

use rustc_hash::FxHashMap;
use sampler_system::ids::Tid;
use sampler_walker::python::Activity;

use crate::aggregation::AggregateId;
use crate::processes::Processes;
use crate::source::Wait;

#[derive(Default)]
pub struct WaitLedger {
    /// By thread, the start of its walked wait, and what the walk found.
    walked: FxHashMap<Tid, (u64, Walked)>,
    /// Time before this has been counted, or lay in a pause.
    since_ns: u64,
    /// Time after this is not part of the recording.
    until_ns: u64,
    /// By thread, the waits that were going on at `listed_ns` and have not been heard to end.
    unfinished: FxHashMap<Tid, Wait>,
    listed_ns: u64,
}

#[derive(Clone, Copy)]
pub struct Walked {
    /// Where the wait's time will go.
    pub aggregate: AggregateId,
    pub python_activity: Activity,
}

impl WaitLedger {
    pub fn resume(&mut self, now_ns: u64) {
        (self.since_ns, self.until_ns) = (now_ns, u64::MAX);
    }

    pub fn pause(&mut self, now_ns: u64) {
        self.until_ns = now_ns;
    }

    pub fn has_walked(&self, tid: Tid, start_ns: u64) -> bool {
        self.walked.get(&tid).is_some_and(|walked| walked.0 == start_ns)
    }

    pub fn begin(&mut self, tid: Tid, start_ns: u64, walked: Walked) {
        self.walked.insert(tid, (start_ns, walked));
    }

    pub fn end(&mut self, wait: &Wait, processes: &Processes) -> Part {
        let part = self.part_of(wait, processes);
        self.walked.remove(&wait.tid);
        if self.unfinished.get(&wait.tid).is_some_and(|listed| listed.start_ns == wait.start_ns) {
            self.unfinished.remove(&wait.tid);
        }
        part
    }

    /// Once the source has been flushed after this, each earlier wait has either ended or is on the list.
    pub fn list_unfinished(&mut self, listed_ns: u64, waits: Vec<Wait>) {
        self.listed_ns = listed_ns;
        self.unfinished = waits.into_iter().map(|wait| (wait.tid, Wait { end_ns: self.listed_ns, ..wait })).collect();
    }

    /// The listed waits, up to the time of the list.
    pub fn so_far(&self, processes: &Processes) -> Vec<(Wait, Part)> {
        self.unfinished.values().map(|wait| (*wait, self.part_of(wait, processes))).collect()
    }

    /// Takes the time up to the list to be counted, and forgets the waits whose end was not sent.
    pub fn count_from_list(&mut self) {
        self.since_ns = self.listed_ns;
        let unfinished = std::mem::take(&mut self.unfinished);
        self.walked.retain(|tid, &mut (start_ns, _)| {
            start_ns >= self.listed_ns || unfinished.get(tid).is_some_and(|wait| wait.start_ns == start_ns)
        });
    }

    pub fn aggregates(&mut self) -> impl Iterator<Item = &mut AggregateId> {
        self.walked.values_mut().map(|(_, walked)| &mut walked.aggregate)
    }

    fn part_of(&self, wait: &Wait, processes: &Processes) -> Part {
        let end_ns = wait.end_ns.min(self.until_ns).min(processes.left_ns(wait.pid).unwrap_or(u64::MAX));
        let walked = self.walked.get(&wait.tid).filter(|walked| walked.0 == wait.start_ns);
        Part {
            weight: end_ns.saturating_sub(wait.start_ns.max(self.since_ns)) * wait.stride,
            start_ns: wait.start_ns.max(self.since_ns),
            walked: walked.map(|&(_, walked)| walked),
        }
    }
}

/// What has not been counted yet of a wait.
pub struct Part {
    pub weight: u64,
    pub start_ns: u64,
    /// `None` if it was never walked.
    pub walked: Option<Walked>,
}
