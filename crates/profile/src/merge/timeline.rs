//! Lays runs end to end on one axis of time, since days may lie between them.

use crate::subsampling::TimelineBuilder;
use crate::{Event, TimedSample, Timeline};

pub struct Axis {
    timeline: TimelineBuilder,
    pub end_ns: u64,
}

impl Axis {
    pub fn new(events: &[Event]) -> Self {
        Self { timeline: TimelineBuilder::for_events(events), end_ns: 0 }
    }

    /// `merged` gives the event and the aggregate that one of the run's aggregates has in the merged profile.
    pub fn append(&mut self, timeline: &Timeline, duration_seconds: f64, merged: impl Fn(usize) -> (u8, u32)) {
        let start_ns = self.end_ns;
        self.end_ns = start_ns.saturating_add((duration_seconds * 1e9) as u64);
        self.timeline
            .note_subsampled_from(timeline.overflowed.then(|| start_ns.saturating_add(timeline.whole_until_ns)));
        for timed_sample in &timeline.timed_samples {
            let (time_ns, (event, aggregate)) =
                (start_ns.saturating_add(timed_sample.time_ns), merged(timed_sample.aggregate as usize));
            self.end_ns = self.end_ns.max(time_ns);
            self.timeline.add(event, TimedSample { time_ns, aggregate, ..*timed_sample });
        }
    }

    pub fn finish(self) -> Timeline {
        self.timeline.finish(0)
    }
}
