//! Follows the targets' CPU clocks, from which the expected samples are counted.

use rustc_hash::FxHashMap;
use sampler_system::ids::Pid;

use super::Processes;
use super::cpu_time::Clock;
use crate::source::ThreadEnd;

impl Processes {
    /// What each process that is alive has used in all, to pass to [`Processes::settle_clocks`].
    pub fn read_clocks(&self) -> FxHashMap<Pid, u64> {
        self.pids().filter_map(|pid| Some((pid, self.modules.access.cpu_time_ns(pid)?))).collect()
    }

    /// Brings the CPU time up to these readings, and up to now for processes that have none.
    pub fn settle_clocks(&mut self, readings: &FxHashMap<Pid, u64>) {
        for (&pid, process) in &mut self.by_pid {
            let reading_ns = readings.get(&pid).copied().or_else(|| self.modules.access.cpu_time_ns(pid));
            if process.left_ns.is_none() {
                self.cpu_time.settle(&mut process.clock, reading_ns);
            }
            // Its exit may have come before it was adopted.
            if reading_ns.is_none() {
                self.leaving.entry(pid).or_default();
            }
        }
    }

    pub(super) fn count_exit(&mut self, pid: Pid, cpu_time_ns: u64, earlier_threads_ns: u64) {
        self.ended_threads += 1;
        if let Some(process) = self.by_pid.get_mut(&pid) {
            process.clock.count_exit(cpu_time_ns, earlier_threads_ns);
        } else {
            // The record of its fork was lost, and the source must still be told to forget it.
            self.leaving.entry(pid).or_default();
        }
    }

    pub(super) fn count_final_time(&mut self, pid: Pid, freed: ThreadEnd) {
        if let Some(process) = self.by_pid.get_mut(&pid) {
            process.clock.count_freed(freed);
        } else if freed.is_main_thread && self.leaving.contains_key(&pid) {
            // Only its exit was heard of, so none of its time has been counted.
            self.cpu_time.settle(&mut Clock::default(), Some(freed.dead_threads_ns.max(freed.cpu_time_ns)));
        }
    }

    /// Stops counting a process's time. It stays known until it ends, since earlier samples and waits of it may yet
    /// come.
    pub(super) fn let_go(&mut self, pid: Pid, time_ns: u64, cpu_time_ns: u64) {
        let Some(process) = self.by_pid.get_mut(&pid).filter(|process| process.left_ns.is_none()) else { return };
        // The record is exact for one thread, and the clock only a little late for several.
        let access = &self.modules.access;
        let reading_ns = (access.threads(pid).len() > 1).then(|| access.cpu_time_ns(pid)).flatten();
        self.cpu_time.settle(&mut process.clock, reading_ns.or(Some(cpu_time_ns)));
        process.left_ns = Some(time_ns);
    }
}
