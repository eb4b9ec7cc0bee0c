//! Cuts a recording into windows, at whole multiples of their length so that they do not drift.

use std::time::Duration;

use anyhow::Result;
use sampler_formats::text::counted;
use sampler_profile::Profile;
use sampler_record::symbolizing::SymbolizerThread;

use super::session::Session;
use crate::ui::Messages;
use crate::windows::Windows;

/// One window is symbolized while one waits. If both are taken, the current window lasts until the next cut.
const WINDOWS_IN_HAND: usize = 2;

pub struct Cutter {
    symbolizer: SymbolizerThread<Windows>,
    length: Duration,
    /// Since the recording's start.
    next_cut: Duration,
    missed_cuts: u64,
}

impl Cutter {
    pub fn start(length: Duration, windows: Windows) -> Result<Self> {
        let symbolizer = SymbolizerThread::start(WINDOWS_IN_HAND, windows, Windows::add)?;
        Ok(Self { symbolizer, length, next_cut: length, missed_cuts: 0 })
    }

    /// Gives the time until the next cut.
    pub fn cut_if_due(&mut self, session: &mut Session) -> Result<Duration> {
        let elapsed = session.elapsed();
        if elapsed >= self.next_cut {
            let due = 1 + ((elapsed - self.next_cut).as_nanos() / self.length.as_nanos()) as u32;
            self.missed_cuts += u64::from(due) - u64::from(self.symbolizer.offer(|| session.cut())?);
            self.next_cut += due * self.length;
        }
        Ok(self.next_cut.saturating_sub(session.elapsed()))
    }

    /// Adds the last window, if it could be had, and gives the totals.
    pub fn finish(self, last: Result<Profile>, messages: Messages) -> Result<()> {
        let mut windows = self.symbolizer.finish()?;
        let added = last.map(|last| windows.add(last));
        if self.missed_cuts > 0 {
            messages.warn(format_args!(
                "the profiler fell behind and left out {}, so some windows are longer; raise --every",
                counted(self.missed_cuts, "cut")
            ));
        }
        added.and(windows.close())
    }
}
