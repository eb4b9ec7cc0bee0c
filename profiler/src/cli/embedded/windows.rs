//! Takes a session's samples in windows that are too short for their timelines to be subsampled.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sampler_profile::{Event, Profile};
use sampler_record::symbolizing::SymbolizerThread;

use crate::cli::session::Session;
use crate::marking::{Collector, RegionProfile};

/// A quarter of what a timeline holds, to leave room for the delay in the agent's count of samples.
const SAMPLES_IN_A_WINDOW: u64 = 1 << 16;
/// Changes of regions and spans are stored until their window is counted.
const CHANGES_IN_A_WINDOW: u64 = 1 << 19;
/// The limit on windows that wait to be symbolized, and on those that wait to be counted.
const MOST_WAITING: usize = 8;
/// By this time after a window, the records that were sent during it have been read.
const RECORD_LAG: Duration = Duration::from_millis(250);

pub struct Windows {
    symbolizer: SymbolizerThread<Sender<Profile>>,
    from_symbolizer: Receiver<Profile>,
    being_symbolized: usize,
    /// Each with the time of its arrival.
    named: VecDeque<(Instant, Profile)>,
    /// The samples, and the changes, at the last cut.
    counts_at_cut: (u64, u64),
    counted: RegionProfile,
    /// What is held is known only at the end, so a recording of memory is one window.
    may_cut: bool,
}

impl Windows {
    /// Call it before the session starts, whose priority its thread would inherit.
    pub fn new(events: Vec<Event>) -> Result<Self> {
        let (sender, from_symbolizer) = channel();
        // The symbolizer makes room only after it has sent a window.
        let symbolizer = SymbolizerThread::start(MOST_WAITING + 1, sender, |sender, window| drop(sender.send(window)))?;
        let may_cut = !events.iter().any(|event| event.role.is_level());
        let counted = RegionProfile::new(events);
        Ok(Self {
            symbolizer,
            from_symbolizer,
            being_symbolized: 0,
            named: VecDeque::new(),
            counts_at_cut: (0, 0),
            counted,
            may_cut,
        })
    }

    /// Counts the windows that are ready, and cuts the next if it is full.
    pub fn work(&mut self, session: &mut Session, collector: &mut Collector, has_unread_records: bool) -> Result<()> {
        self.receive(MOST_WAITING - 1)?;
        let is_pressed = self.named.len() > MOST_WAITING;
        let is_ready =
            |(arrival, _): &mut (Instant, _)| is_pressed || (!has_unread_records && arrival.elapsed() >= RECORD_LAG);
        if let Some((_, window)) = self.named.pop_front_if(is_ready) {
            self.counted.add_window(window, collector);
        }
        let (samples, changes) = (session.samples_so_far(), collector.changes_so_far());
        let is_full = samples >= self.counts_at_cut.0 + SAMPLES_IN_A_WINDOW
            || changes >= self.counts_at_cut.1 + CHANGES_IN_A_WINDOW;
        if is_full && self.may_cut {
            self.counts_at_cut = (samples, changes);
            self.symbolizer
                .offer(|| session.cut().inspect(|window| self.being_symbolized += usize::from(window.is_some())))?;
        }
        Ok(())
    }

    /// Waits for the windows that were cut, since names must be looked up in the windows' order.
    pub fn catch_up(&mut self) -> Result<()> {
        self.receive(0)
    }

    /// Takes what the symbolizer has finished, and waits until it holds at most `most` windows.
    fn receive(&mut self, most: usize) -> Result<()> {
        while let Some(window) = if self.being_symbolized > most {
            Some(self.from_symbolizer.recv().context("symbolizing failed; please report this")?)
        } else {
            self.from_symbolizer.try_recv().ok()
        } {
            self.being_symbolized -= 1;
            self.named.push_back((Instant::now(), window));
        }
        Ok(())
    }

    pub fn has_any(&self) -> bool {
        !self.named.is_empty() || self.counted.has_windows()
    }

    /// All so far, of which `last` is the rest. The run can go on.
    pub fn profile_so_far(&self, last: Option<Profile>, collector: &Collector, now_ns: u64) -> Profile {
        let windows = self.named.iter().map(|(_, window)| window.clone()).chain(last);
        self.counted.clone().finish(windows, collector.clone(), now_ns)
    }

    pub fn finish(self, last: Option<Profile>, collector: Collector, now_ns: u64) -> Profile {
        self.counted.finish(self.named.into_iter().map(|(_, window)| window).chain(last), collector, now_ns)
    }
}
