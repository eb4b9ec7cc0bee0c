//! The host's part in timing waits. [`sampler_ebpf::waits`] explains the method.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustc_hash::FxHashMap;
use sampler_ebpf::waits::Wait;

use super::kernel::{Kernel, WaitTable};
use super::sideband::now_ns;
use super::stacks::TallyId;

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
/// A search visits every thread of the host, so it may take one part in this many of the time.
const PAUSE_FOR_EACH_SEARCH: u32 = 20;
/// After the last sign of thinning, a wait that was left out may turn long: at any moment for the
/// first of these times, and with time to spare until the second.
const SEARCH_OFTEN_FOR: Duration = Duration::from_millis(400);
const SEARCH_AT_ALL_FOR: Duration = Duration::from_secs(10);
const RELAXED_PAUSE: Duration = Duration::from_millis(100);

pub struct Waits {
    pub table: WaitTable,
    /// By thread, the start of its walked wait and the tally that its time will go to.
    walked: FxHashMap<u32, (u64, TallyId)>,
    /// Time after this is not part of the recording.
    until_ns: u64,
    last_thinning: Option<Instant>,
    last_search: Instant,
    pause: Duration,
    /// Whether the last search found a thread, and so may have had no room for more.
    found_some: bool,
}

impl Waits {
    pub fn load(kernel: &mut Kernel) -> Result<Self> {
        Ok(Self {
            table: kernel.load_switches()?,
            walked: FxHashMap::default(),
            until_ns: u64::MAX,
            last_thinning: None,
            last_search: Instant::now(),
            pause: SHORTEST_PAUSE,
            found_some: false,
        })
    }

    pub fn note_thinning(&mut self) {
        self.last_thinning = Some(Instant::now());
    }

    pub fn note_blocked(&mut self) {
        self.found_some = true;
    }

    /// `None` while no blocked thread can be in need of a walk.
    pub fn next_search(&self) -> Option<Instant> {
        let since_thinning = self.last_thinning.map_or(Duration::MAX, |time| time.elapsed());
        if self.found_some || since_thinning < SEARCH_OFTEN_FOR {
            return Some(self.last_search + self.pause);
        }
        (since_thinning < SEARCH_AT_ALL_FOR).then(|| self.last_search + self.pause.max(RELAXED_PAUSE))
    }

    pub fn search(&mut self, kernel: &mut Kernel) -> Result<()> {
        (self.last_search, self.found_some) = (Instant::now(), false);
        kernel.find_blocked()?;
        // One slow search, as when the host is preempted, should not slow the next ones much.
        let affordable = (self.last_search.elapsed() * PAUSE_FOR_EACH_SEARCH).min(self.pause * 2);
        self.pause = ((self.pause * 3 + affordable) / 4).max(SHORTEST_PAUSE);
        // A wait is due after a third of this, is found within another, and the last is for the walk.
        kernel.set_host_needs(3 * self.pause.as_nanos() as u64)
    }

    pub fn end_now(&mut self) {
        self.until_ns = now_ns();
    }

    pub fn begin(&mut self, tid: u32, start_ns: u64, tally: TallyId) {
        self.walked.insert(tid, (start_ns, tally));
    }

    /// The time so far of the walked waits that are still going on.
    pub fn so_far(&self) -> Vec<(TallyId, u64, u64)> {
        let (end_ns, unfinished) = (now_ns(), self.table.unfinished().into_iter());
        unfinished
            .filter_map(|wait| {
                let &(start_ns, tally) = self.walked.get(&wait.tid).filter(|walked| walked.0 == wait.start_ns)?;
                Some((tally, Wait { end_ns, ..wait }.weight_ns(), start_ns))
            })
            .collect()
    }

    /// The time that a finished wait stands for, and its tally unless it was never walked.
    pub fn end(&mut self, wait: &Wait) -> (u64, Option<TallyId>) {
        let walked = self.walked.remove(&wait.tid).filter(|&(start_ns, _)| start_ns == wait.start_ns);
        (Wait { end_ns: wait.end_ns.min(self.until_ns), ..*wait }.weight_ns(), walked.map(|(_, tally)| tally))
    }
}
