//! Stops and starts the sampling. The targets are still followed in between.

use anyhow::Result;

use super::Recorder;

impl Recorder {
    /// Until [`Recorder::resume`], no sample is taken, and waits, CPU time and sampled time do not count. The
    /// duration does, so that the timeline keeps to the clock. [`Recorder::work`] must still be called.
    pub fn pause(&mut self) {
        self.window.stretch_until(self.now_ns()).into_iter().for_each(|stretch| self.window.coverage.push(stretch));
        (self.window.was_paused, self.window.sampled_since_ns) = (true, None);
        self.stop_sampling();
    }

    pub fn resume(&mut self) -> Result<()> {
        if !self.is_paused {
            return Ok(());
        }
        self.catch_up();
        self.window.sampled_since_ns = Some(self.now_ns());
        self.start_sampling()
    }

    pub(super) fn start_sampling(&mut self) -> Result<()> {
        self.is_paused = false;
        self.sink.processes.cpu_time.is_counting = true;
        self.sink.waits.resume(self.now_ns());
        self.sink.resume_tasks();
        self.source.resume()
    }

    /// Ends the recording now, where [`Recorder::finish`] cannot follow at once.
    pub fn end(&mut self) {
        self.window.ended_ns = self.window.ended_ns.or(Some(self.now_ns()));
        self.sink.heap.ended_ns = self.window.ended_ns;
        self.stop_sampling();
    }

    fn stop_sampling(&mut self) {
        if std::mem::replace(&mut self.is_paused, true) {
            return;
        }
        self.sink.waits.pause(self.now_ns());
        let stopped = self.source.pause();
        let clocks = self.sink.processes.read_clocks();
        self.flush();
        self.sink.processes.settle_clocks(&clocks);
        self.sink.processes.cpu_time.is_counting = false;
        let walked = self.walk_blocked_threads();
        self.window.note_missing_waits(stopped.and(walked));
        self.list_unfinished_waits();
        self.flush();
        self.sink.count_unfinished_waits();
        self.sink.pause_tasks();
    }

    /// Gives a stack to the waits that are still going on.
    pub(super) fn walk_blocked_threads(&mut self) -> Result<()> {
        const MOST_SEARCHES: u32 = 64;
        if !self.sink.times_waits() {
            return Ok(());
        }
        for round in 0..MOST_SEARCHES {
            // The first round may find the source's buffer full, or take so long to read it that more waits begin.
            // Busy targets always have a new wait, so a later one is repeated only if it found many.
            let before = self.samples_so_far();
            self.source.find_blocked_threads()?;
            self.flush();
            if round > 0 && self.samples_so_far() - before < 1000 {
                break;
            }
        }
        Ok(())
    }
}
