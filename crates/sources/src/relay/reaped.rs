//! Counts the CPU time of descendants that ended before their clocks were read.
//!
//! A parent is credited with all the time of a child that it waits for. What that adds to the child's last reading
//! went unseen, and belongs in the number of samples to expect.

use rustc_hash::FxHashMap;
use sampler_record::processes::Processes;
use sampler_system::ids::Pid;
use sampler_system::procfs::{Stat, path_of};

#[derive(Default)]
pub struct Reaped {
    /// Each process's own time and that of the descendants which it has waited for, at the last reading.
    last_ns: FxHashMap<Pid, [u64; 2]>,
    /// Below zero while a process has ended whose parent has not been credited.
    unseen_ns: i64,
}

impl Reaped {
    pub fn so_far(processes: &mut Processes) -> Self {
        let mut reaped = Self::default();
        // Nothing counts before the recording starts.
        reaped.settle(processes);
        reaped
    }

    pub fn settle(&mut self, processes: &mut Processes) {
        // In this order, a child that ends meanwhile is missed for the moment, and never counted twice.
        let targets = processes.pids().filter(|&pid| processes.left_ns(pid).is_none());
        let reaped = Vec::from_iter(targets.filter_map(|pid| Some((pid, Stat::at(&path_of(pid))?.reaped_time()))));
        let clocks = processes.read_clocks();
        let mut earlier = std::mem::take(&mut self.last_ns);
        for (pid, time) in reaped {
            let (Some(&own_ns), reaped_ns) = (clocks.get(&pid), time.as_nanos() as u64) else { continue };
            self.unseen_ns += reaped_ns as i64 - earlier.remove(&pid).map_or(0, |[_, reaped_ns]| reaped_ns as i64);
            self.last_ns.insert(pid, [own_ns, reaped_ns]);
        }
        self.unseen_ns -= earlier.values().flatten().sum::<u64>() as i64;
        processes.settle_clocks(&clocks);
        processes.cpu_time.add(self.unseen_ns.max(0) as u64);
        self.unseen_ns = self.unseen_ns.min(0);
    }
}
