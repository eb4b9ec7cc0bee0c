//! The host's part in timing waits. [`sampler_ebpf::waits`] explains the method.

use anyhow::Result;
use rustc_hash::FxHashMap;
use sampler_ebpf::waits::Wait;

use super::kernel::{Kernel, WaitTable};
use super::sideband::now_ns;
use super::stacks::TallyId;
use super::target::Processes;
use crate::ids::Pid;

pub struct Waits {
    pub table: WaitTable,
    /// By thread, the start of its walked wait and the tally that its time will go to.
    walked: FxHashMap<u32, (u64, TallyId)>,
    /// Time before this has been counted, or lay in a pause.
    since_ns: u64,
    /// Time after this is not part of the recording.
    until_ns: u64,
    /// By thread, the waits that were going on at `listed_ns` and have not been heard to end.
    unfinished: FxHashMap<u32, Wait>,
    listed_ns: u64,
}

impl Waits {
    pub fn load(kernel: &mut Kernel) -> Result<Self> {
        Ok(Self {
            table: kernel.load_switches()?,
            walked: FxHashMap::default(),
            since_ns: 0,
            until_ns: u64::MAX,
            unfinished: FxHashMap::default(),
            listed_ns: 0,
        })
    }

    pub fn start(&mut self, kernel: &mut Kernel) -> Result<()> {
        (self.since_ns, self.until_ns) = (now_ns(), u64::MAX);
        kernel.pause_switches(false)?;
        kernel.find_blocked()
    }

    pub fn stop(&mut self, kernel: &mut Kernel) -> Result<()> {
        self.until_ns = now_ns();
        kernel.pause_switches(true)
    }

    pub fn has_walked(&self, tid: u32, start_ns: u64) -> bool {
        self.walked.get(&tid).is_some_and(|walked| walked.0 == start_ns)
    }

    pub fn begin(&mut self, tid: u32, start_ns: u64, tally: TallyId) {
        self.walked.insert(tid, (start_ns, tally));
    }

    pub fn end(&mut self, wait: &Wait, processes: &Processes) -> Part {
        let part = self.part_of(wait, processes);
        self.walked.remove(&wait.tid);
        if self.unfinished.get(&wait.tid).is_some_and(|listed| listed.start_ns == wait.start_ns) {
            self.unfinished.remove(&wait.tid);
        }
        part
    }

    /// Once the ring has been read after this, each earlier wait has either ended or is on the list.
    pub fn list_unfinished(&mut self) {
        self.listed_ns = now_ns();
        let waits = self.table.unfinished().into_iter();
        self.unfinished = waits.map(|wait| (wait.tid, Wait { end_ns: self.listed_ns, ..wait })).collect();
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

    pub fn tallies(&mut self) -> impl Iterator<Item = &mut TallyId> {
        self.walked.values_mut().map(|(_, tally)| tally)
    }

    fn part_of(&self, wait: &Wait, processes: &Processes) -> Part {
        let end_ns = wait.end_ns.min(self.until_ns).min(processes.left_ns(Pid(wait.pid)).unwrap_or(u64::MAX));
        let walked = self.walked.get(&wait.tid).filter(|walked| walked.0 == wait.start_ns);
        Part {
            weight: Wait { end_ns, ..*wait }.weight_after_ns(self.since_ns),
            start_ns: wait.start_ns.max(self.since_ns),
            tally: walked.map(|&(_, tally)| tally),
        }
    }
}

/// What has not been counted yet of a wait.
pub struct Part {
    pub weight: u64,
    pub start_ns: u64,
    /// `None` if it was never walked.
    pub tally: Option<TallyId>,
}
