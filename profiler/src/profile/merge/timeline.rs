//! Lays runs end to end on one axis of time, since days may lie between them.

use sampler_ebpf::mix;

use crate::profile::{Moment, Profile, Timeline};

/// As many as one recording keeps.
pub const MOST_MOMENTS: usize = 1 << 18;

#[derive(Default)]
pub struct Axis {
    timeline: Timeline,
    pub end_ns: u64,
}

/// Thins the moments of one event. Their weights are laid in a row, which is cut into lengths of
/// `step`; the moment at a random point of each length stands for all of it.
#[derive(Clone, Copy, Default)]
struct Sieve {
    moments: usize,
    total: u128,
    step: u128,
    passed: u128,
    picks: u64,
}

impl Axis {
    pub fn append(&mut self, moments: impl Iterator<Item = Moment>, duration_seconds: f64, overflowed: bool) {
        let start_ns = self.end_ns;
        self.end_ns = start_ns.saturating_add((duration_seconds * 1e9) as u64);
        for moment in moments {
            let time_ns = start_ns.saturating_add(moment.time_ns);
            self.end_ns = self.end_ns.max(time_ns);
            self.timeline.moments.push(Moment { time_ns, ..moment });
        }
        self.timeline.overflowed |= overflowed;
    }

    pub fn finish(self, merged: &Profile) -> Timeline {
        let mut moments = self.timeline.moments;
        let count = moments.len();
        if count <= MOST_MOMENTS {
            return Timeline { moments, ..self.timeline };
        }
        let event_of = |moment: &Moment| merged.tallies[moment.tally as usize].event as usize;
        let mut sieves = vec![Sieve::default(); merged.events.len()];
        for moment in &moments {
            let sieve = &mut sieves[event_of(moment)];
            (sieve.moments, sieve.total) = (sieve.moments + 1, sieve.total + u128::from(moment.weight));
        }
        for sieve in &mut sieves {
            sieve.step = sieve.total.div_ceil((sieve.moments * MOST_MOMENTS / count).max(1) as u128).max(1);
        }
        moments.retain_mut(|moment| sieves[event_of(moment)].keeps(moment));
        Timeline { moments, overflowed: true }
    }
}

impl Sieve {
    fn keeps(&mut self, moment: &mut Moment) -> bool {
        if u128::from(moment.weight) >= self.step {
            return true;
        }
        self.passed += u128::from(moment.weight);
        let point = u128::from(self.picks) * self.step + u128::from(mix(self.picks, 1) >> 8) % self.step;
        let is_picked = self.passed > point;
        if is_picked {
            self.picks += 1;
            moment.weight = u64::try_from(self.step).unwrap_or(u64::MAX);
        }
        is_picked
    }
}
