//! Follows how often the targets' cgroups use up their CPU quotas.

use std::path::PathBuf;

use rustc_hash::FxHashMap;
use sampler_profile::Throttling;

use super::Processes;

/// A cgroup can vanish with its last process, so it is read now and then, and not only at the end.
const READ_EVERY_NS: u64 = 500_000_000;
const MOST_PROCESSES: usize = 16;

#[derive(Default)]
pub struct Quotas {
    /// By cgroup, the window's first and last counts.
    counts: FxHashMap<PathBuf, [[u64; 2]; 2]>,
    read_ns: u64,
}

impl Processes {
    pub(super) fn follow_quotas(&mut self, now_ns: u64) {
        if now_ns > self.quotas.read_ns + READ_EVERY_NS {
            self.quotas.read_ns = now_ns;
            self.throttling();
        }
    }

    /// That of the cgroup that was throttled most often in this window, if any was.
    pub fn throttling(&mut self) -> Option<Throttling> {
        let targets = self.by_pid.values().filter(|process| process.left_ns.is_none()).take(MOST_PROCESSES);
        for (cgroup, now) in targets.flat_map(|process| self.modules.access.throttling(process.pid)) {
            self.quotas.counts.entry(cgroup).or_insert([now; 2])[1] = now;
        }
        let in_window = self.quotas.counts.values().map(|[first, last]| Throttling {
            periods: last[0].saturating_sub(first[0]),
            throttled_periods: last[1].saturating_sub(first[1]),
        });
        in_window.filter(|counts| counts.throttled_periods > 0).max_by_key(|counts| counts.throttled_periods)
    }
}
