//! Stops and starts the sampling. The targets are still followed in between.

use anyhow::Result;

use super::{Recorder, now_ns};
use crate::events::Trigger;

impl Recorder {
    /// Until [`Recorder::resume`], no sample is taken, and waits, CPU time and sampled time do not count. The
    /// duration does, so that the timeline keeps to the clock. [`Recorder::work`] must still be called.
    pub fn pause(&mut self) {
        self.window.stretch_until(now_ns()).into_iter().for_each(|stretch| self.window.coverage.push(stretch));
        (self.window.was_paused, self.window.sampled_since_ns) = (true, None);
        self.stop_sampling();
    }

    pub fn resume(&mut self) -> Result<()> {
        if !self.is_paused {
            return Ok(());
        }
        self.catch_up();
        self.window.sampled_since_ns = Some(now_ns());
        self.start_sampling()
    }

    pub(super) fn start_sampling(&mut self) -> Result<()> {
        self.is_paused = false;
        self.reader.processes.cpu_time.is_counting = true;
        if let Some(waits) = &mut self.reader.waits {
            waits.start(&mut self.kernel)?;
        }
        Ok(self.triggers.iter_mut().try_for_each(Trigger::enable)?)
    }

    /// Ends the recording now, where [`Recorder::finish`] cannot follow at once.
    pub fn end(&mut self) {
        self.window.ended_ns.get_or_insert_with(now_ns);
        self.stop_sampling();
    }

    fn stop_sampling(&mut self) {
        if std::mem::replace(&mut self.is_paused, true) {
            return;
        }
        self.triggers.iter_mut().for_each(Trigger::disable);
        let stopped = self.reader.waits.iter_mut().try_for_each(|waits| waits.stop(&mut self.kernel));
        let clocks = self.reader.processes.read_clocks();
        self.drain();
        self.reader.finish_parked(u64::MAX);
        self.reader.processes.settle_clocks(&clocks);
        self.reader.processes.cpu_time.is_counting = false;
        self.allow_for_throttling();
        let walked = self.walk_blocked_threads();
        self.window.note_missing_waits(stopped.and(walked));
        if let Some(waits) = &mut self.reader.waits {
            waits.list_unfinished();
            self.drain();
            self.reader.count_unfinished_waits();
        }
    }

    /// Gives a stack to the waits that are still going on.
    pub(super) fn walk_blocked_threads(&mut self) -> Result<()> {
        const MOST_SEARCHES: u32 = 64;
        if self.reader.waits.is_none() {
            return Ok(());
        }
        for round in 0..MOST_SEARCHES {
            // The first round may find the ring full, or take so long to read it that more waits begin.
            // Busy targets always have a new wait, so a later one is repeated only if it found many.
            let before = self.samples_so_far();
            self.kernel.find_blocked()?;
            self.drain();
            if round > 0 && self.samples_so_far() - before < 1000 {
                break;
            }
        }
        Ok(())
    }
}
