//! The targets' CPU time, from which the expected samples are counted.

use std::time::Duration;

use crate::source::ThreadEnd;

/// One process's CPU clock.
#[derive(Default)]
pub(super) struct Clock {
    /// The CPU time up to this reading has been counted, or lay in a pause.
    pub settled_ns: u64,
    /// A lower bound on the CPU time of its threads that have ended.
    ended_ns: u64,
    last_stretches: LastStretches,
}

/// The kernel adds an ending thread's time to its process's clock a little early, and as it stood at the
/// thread's last tick or switch. For brief threads that leaves out a tenth or more. This finds the rest.
#[derive(Default)]
struct LastStretches {
    /// What the clock held for dead threads at the first exit that was seen.
    before_ns: Option<u64>,
    /// The sums of what the threads that have been freed since then reported.
    final_ns: u64,
    since_exit_ns: u64,
    missing_ns: u64,
}

impl Clock {
    /// Each exit reports too little of its own thread, and makes up for those that are gone by then.
    pub fn count_exit(&mut self, cpu_time_ns: u64, earlier_threads_ns: u64) {
        self.last_stretches.before_ns.get_or_insert(earlier_threads_ns);
        self.raise_to(earlier_threads_ns);
        self.ended_ns += cpu_time_ns;
    }

    pub fn count_freed(&mut self, freed: ThreadEnd) {
        self.raise_to(freed.dead_threads_ns);
        let LastStretches { before_ns, final_ns, since_exit_ns, missing_ns } = &mut self.last_stretches;
        *final_ns += freed.cpu_time_ns;
        *since_exit_ns += freed.since_exit_ns;
        // Threads that are dead and not yet freed make this too low for the moment.
        let not_on_clock = (before_ns.unwrap_or(0) + *final_ns).saturating_sub(freed.dead_threads_ns);
        *missing_ns = not_on_clock.min(*since_exit_ns).max(*missing_ns);
    }

    fn raise_to(&mut self, ended_ns: u64) {
        self.ended_ns = self.ended_ns.max(ended_ns);
    }
}

/// The CPU time of all targets in the current window.
#[derive(Default)]
pub struct CpuTime {
    total_ns: u64,
    pub is_counting: bool,
}

impl CpuTime {
    /// `reading_ns` is what the process has used in all, if that can still be read.
    pub(super) fn settle(&mut self, clock: &mut Clock, reading_ns: Option<u64>) {
        let used_ns = reading_ns.unwrap_or(0).max(clock.ended_ns) + clock.last_stretches.missing_ns;
        let new_ns = used_ns.saturating_sub(clock.settled_ns);
        clock.settled_ns += new_ns;
        self.add(new_ns);
    }

    /// For time that no known process's clock shows.
    pub fn add(&mut self, new_ns: u64) {
        self.total_ns += if self.is_counting { new_ns } else { 0 };
    }

    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.total_ns)
    }

    pub fn restart(&mut self) {
        self.total_ns = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stretch_counts_once_and_a_pause_not_at_all() {
        let (mut time, mut clock) = (CpuTime::default(), Clock::default());
        for (is_counting, reading_ns) in [(false, 1000), (true, 1030), (true, 1030), (false, 1500), (true, 1504)] {
            time.is_counting = is_counting;
            time.settle(&mut clock, Some(reading_ns));
        }
        assert_eq!(time.total().as_nanos(), 34);
        time.restart();
        clock.count_exit(1000, 510);
        time.settle(&mut clock, None);
        assert_eq!(time.total().as_nanos(), 6);
    }

    #[test]
    fn later_reports_make_up_for_an_exit_and_count_no_thread_twice() {
        let mut clock = Clock::default();
        // The first thread really used 100. The next two end together.
        let sums = [(10, 0), (20, 100), (30, 100)].map(|(cpu_time_ns, earlier_threads_ns)| {
            clock.count_exit(cpu_time_ns, earlier_threads_ns);
            clock.ended_ns
        });
        assert_eq!(sums, [10, 120, 150]);
    }

    #[test]
    fn what_the_kernels_clock_omits_of_an_ending_thread_is_added() {
        let (mut time, mut clock) = (CpuTime { is_counting: true, ..CpuTime::default() }, Clock::default());
        // It had used 10 at its exit, 14 when the kernel added it to the 500 before it, and 20 in the end.
        clock.count_exit(10, 500);
        clock.count_freed(ThreadEnd {
            cpu_time_ns: 20,
            since_exit_ns: 10,
            dead_threads_ns: 514,
            is_main_thread: false,
        });
        time.settle(&mut clock, Some(514));
        assert_eq!(time.total().as_nanos(), 520);
    }
}
