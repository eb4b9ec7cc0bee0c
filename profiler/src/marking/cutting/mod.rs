//! Cuts a recording to its regions, one window at a time, so that every sample counts in bounded memory.
//!
//! A window is short enough to have the time of each sample. A sample can be counted once the records
//! from before it have come. Child processes send theirs at once. The main process holds some back, for
//! as long as it makes no others, but only from the `HOLD_NS` after one that it has sent. Past that
//! stretch its regions and spans are thus not known, but are known not to change. The samples from
//! there on are added up apart, and are kept or dropped together when the next record comes.

use std::rc::Rc;

use sampler_profile::{Event, Profile, Timeline};

use super::collector::Collector;
use super::health::Account;
use super::kept::Kept;
use super::pieces::{Piece, pieces_of, spans_of, with_spans};

/// The same as in the package's `_channel.py`.
const HOLD_NS: u64 = 500_000_000;
/// A thread may wait this long between reading the clock and buffering its record.
const SLACK_NS: u64 = 250_000_000;

/// The part of a recording that lies in its regions.
#[derive(Clone)]
pub struct RegionProfile {
    events: Vec<Event>,
    kept: Kept,
    /// The samples that wait for the main process's records, by window.
    waiting: Vec<(Rc<Profile>, Vec<Piece>)>,
    /// A time in the stretch without records, and that stretch's samples.
    undecided: Option<(u64, Kept)>,
    account: Account,
}

impl RegionProfile {
    pub fn new(events: Vec<Event>) -> Self {
        let kept = Kept::new(&events);
        Self { events, kept, waiting: Vec::new(), undecided: None, account: Account::default() }
    }

    pub fn has_windows(&self) -> bool {
        self.account.windows > 0
    }

    /// Windows come in order, each once all that was sent during it has been read.
    pub fn add_window(&mut self, window: Profile, collector: &mut Collector) {
        let end_ns = window.run.started_monotonic_ns + (window.run.duration_seconds * 1e9) as u64;
        self.take_in(window, collector);
        collector.span_history.forget_before(end_ns, false);
        // `Timer` sends its region only when that is over.
        let Some(last_ns) = collector.last_change_ns else { return };
        self.count_until(last_ns.saturating_sub(SLACK_NS), collector);
        if self.undecided.as_ref().is_some_and(|undecided| undecided.0 < last_ns) {
            self.decide(collector);
        }
        self.set_aside_from(last_ns + HOLD_NS);

        let waiting = self.waiting.iter().flat_map(|(_, pieces)| pieces).map(Piece::first_ns);
        let needed_ns = waiting.chain(self.undecided.as_ref().map(|undecided| undecided.0)).fold(end_ns, u64::min);
        collector.span_history.forget_before(needed_ns, true);
        collector.regions.coarsen_before(needed_ns);
    }

    /// Takes the remaining windows. All records must have been read.
    pub fn finish(mut self, windows: impl Iterator<Item = Profile>, mut collector: Collector, now_ns: u64) -> Profile {
        collector.close(now_ns);
        windows.for_each(|window| self.take_in(window, &collector));
        self.count_until(u64::MAX, &collector);
        self.decide(&collector);

        let (zero_ns, end_ns) = collector.regions.extent().unwrap_or((now_ns, now_ns));
        let Kept { builder, timeline, .. } = self.kept;
        let mut run = self.account.run();
        let (lead_ns, regions) = (zero_ns.saturating_sub(run.started_monotonic_ns), collector.coverage.since(zero_ns));
        run.started_unix_ns += lead_ns.cast_signed();
        // A run in the agent can be paused from outside.
        run.coverage =
            Some(run.coverage.map(|unpaused| regions.limited_to(&unpaused.since(lead_ns))).unwrap_or(regions));
        (run.started_monotonic_ns, run.duration_seconds) = (zero_ns, (end_ns - zero_ns) as f64 / 1e9);
        let mut cut = builder.finish(Profile {
            run,
            events: self.events,
            timeline: timeline.finish(zero_ns),
            markers: collector.markers(zero_ns),
            ..Profile::default()
        });
        cut.label_spans();
        self.account.settle(&mut cut, &collector);
        cut
    }

    fn take_in(&mut self, mut window: Profile, collector: &Collector) {
        self.account.add(&window);
        let pieces = with_spans(pieces_of(&window), &window, &collector.span_history, false);
        window.timeline = Timeline::default();
        self.events.clone_from(&window.events);
        self.waiting.push((window.into(), pieces));
    }

    fn count_until(&mut self, time_ns: u64, Collector { regions, span_history, .. }: &Collector) {
        for (window, pieces) in &mut self.waiting {
            let due = pieces.extract_if(.., |piece| piece.until_ns <= time_ns).collect();
            let mut copier = self.kept.copier(window);
            for mut piece in with_spans(due, window, span_history, true) {
                if piece.is_wait {
                    piece.aggregate.weight = regions.overlap(piece.from_ns, piece.until_ns);
                    piece.from_ns = regions.next_inside(piece.from_ns).unwrap_or(piece.from_ns);
                }
                if piece.aggregate.weight > 0 && (piece.is_wait || regions.contains(piece.until_ns)) {
                    copier.add_piece(piece);
                }
            }
        }
    }

    fn set_aside_from(&mut self, time_ns: u64) {
        for (window, pieces) in &mut self.waiting {
            let mut quiet = pieces.extract_if(.., |piece| piece.first_ns() >= time_ns).peekable();
            if quiet.peek().is_some() {
                let (_, undecided) = self.undecided.get_or_insert_with(|| (time_ns, Kept::new(&self.events)));
                let mut copier = undecided.copier(window);
                quiet.for_each(|piece| copier.add_piece(piece));
            }
        }
        self.waiting.retain(|(_, pieces)| !pieces.is_empty());
        self.waiting.iter_mut().for_each(|(_, pieces)| pieces.shrink_to_fit());
    }

    fn decide(&mut self, Collector { regions, span_history, .. }: &Collector) {
        let Some((time_ns, undecided)) = self.undecided.take().filter(|undecided| regions.contains(undecided.0)) else {
            return;
        };
        let sums = undecided.builder.finish(Profile::default());
        let mut copier = self.kept.copier(&sums);
        let copies = sums.aggregates.iter().map(|&aggregate| {
            let history =
                span_history.of(sums.threads[aggregate.thread as usize].tid).filter(|history| history.is_main_process);
            let state = history.map(|history| history.at(time_ns).0).unwrap_or_default();
            (!state.is_left_out)
                .then(|| copier.add_aggregate(aggregate, spans_of(state, &sums, &self.events, &aggregate)))
        });
        let copies: Vec<_> = copies.collect();
        self.kept.timeline.append(undecided.timeline, |aggregate| copies[aggregate as usize]);
    }
}

#[cfg(test)]
mod tests;
