//! The targets' CPU time, from which the expected samples are counted.

use std::time::Duration;

use sampler_ebpf::records::ThreadExit;

/// One process's.
#[derive(Default)]
pub(super) struct Clock {
    /// Its time up to here has been counted, or passed over.
    pub settled_ns: u64,
    /// What its threads that have ended used.
    ended_ns: Option<u64>,
}

impl Clock {
    pub fn count_exit(&mut self, exit: &ThreadExit) {
        *self.ended_ns.get_or_insert(exit.earlier_threads_ns) += exit.cpu_time_ns;
    }
}

/// All processes', in the current window.
#[derive(Default)]
pub struct CpuTime {
    total_ns: u64,
    pub is_counting: bool,
}

impl CpuTime {
    /// `reading_ns` is what the process has used in all, if that can still be read.
    pub(super) fn settle(&mut self, clock: &mut Clock, reading_ns: Option<u64>) {
        let new_ns = reading_ns.max(clock.ended_ns).unwrap_or(0).saturating_sub(clock.settled_ns);
        clock.settled_ns += new_ns;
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
    use bytemuck::Zeroable;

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
        clock.count_exit(&ThreadExit { cpu_time_ns: 1000, earlier_threads_ns: 510, ..ThreadExit::zeroed() });
        time.settle(&mut clock, None);
        assert_eq!(time.total().as_nanos(), 6);
    }
}
