//! Gives each of a thread's samples a stretch of time that overlaps no other.
//!
//! A sample's own stretch is only an estimate: clocks jitter, a clock's period may reach back into
//! a wait, and a subsampled wait stands for several. So a stretch of time keeps its length, and moves:
//! later if it would overlap the one before, and earlier to close a gap too small to mean anything.
//! A gap is measured from the sample's true time, so closing many does not add up to a drift.

use crate::tracks::Sample;

/// Threads without ids share a track, whose overlaps are real. They are spread over this many rows.
const MOST_LANES: usize = 64;

pub struct Stretch<'a> {
    pub start_us: u64,
    pub end_us: u64,
    pub sample: &'a Sample,
}

#[derive(Clone, Copy)]
pub enum Placing {
    /// For weights in nanoseconds. A gap is closed if it is within `slack_ns`, or, for a clock,
    /// within half a sample.
    Times { slack_ns: u64, is_clock: bool },
    /// For other weights. A sample reaches back to the one before, but no further than twice the
    /// time that its weight usually takes: beyond that, the thread was probably not running.
    Counts { usual_ns_per_unit: f64 },
    /// One after the other from 0.
    Packed { us_per_unit: f64, shortest_us: u64 },
}

impl Placing {
    /// The rows that the samples take. There is one, unless the track `is_shared`.
    pub fn lanes(self, samples: &[Sample], is_shared: bool) -> Vec<Vec<Stretch<'_>>> {
        match self {
            Self::Times { slack_ns, is_clock } => {
                times(samples, slack_ns, is_clock, if is_shared { MOST_LANES } else { 1 })
            }
            Self::Counts { usual_ns_per_unit } => vec![counts(samples, usual_ns_per_unit)],
            Self::Packed { us_per_unit, shortest_us } => vec![packed(samples, us_per_unit, shortest_us)],
        }
    }
}

fn end_of(lane: &[Stretch<'_>]) -> u64 {
    lane.last().map_or(0, |last| last.end_us)
}

fn times(samples: &[Sample], slack_ns: u64, is_clock: bool, most_lanes: usize) -> Vec<Vec<Stretch<'_>>> {
    let mut lanes: Vec<Vec<Stretch<'_>>> = Vec::new();
    // What rounding left over goes to the next sample. Those that are filtered out keep their own.
    let mut spare_ns = [500, 500];
    for sample in samples {
        let spare_ns = &mut spare_ns[usize::from(sample.path.is_some())];
        let length_ns = sample.weight.saturating_add(*spare_ns);
        *spare_ns = length_ns % 1000;
        let wanted_us = sample.time_ns / 1000;
        let slack_us = slack_ns.max(if is_clock { sample.weight / 2 } else { 0 }) / 1000;
        let free = lanes.iter().position(|lane| end_of(lane) <= wanted_us + slack_us);
        let index = free.unwrap_or_else(|| {
            if lanes.len() < most_lanes {
                lanes.push(Vec::new());
            }
            (0..lanes.len()).rev().min_by_key(|&index| end_of(&lanes[index])).unwrap_or(0)
        });
        let lane = &mut lanes[index];
        let follows = !lane.is_empty() && wanted_us <= end_of(lane).saturating_add(slack_us);
        let start_us = if follows { end_of(lane) } else { wanted_us };
        lane.push(Stretch { start_us, end_us: start_us.saturating_add(length_ns / 1000), sample });
    }
    lanes
}

fn counts(samples: &[Sample], usual_ns_per_unit: f64) -> Vec<Stretch<'_>> {
    let mut lane = Vec::new();
    for sample in samples {
        let (before_us, taken_us) = (end_of(&lane), sample.time_ns / 1000);
        let usual_us = ((sample.weight as f64 * usual_ns_per_unit / 1e3) as u64).max(1);
        let follows = !lane.is_empty() && taken_us.saturating_sub(before_us) <= usual_us.saturating_mul(2);
        let start_us = if follows { before_us } else { taken_us.saturating_sub(usual_us) };
        lane.push(Stretch { start_us, end_us: taken_us.max(start_us + 1), sample });
    }
    lane
}

fn packed(samples: &[Sample], us_per_unit: f64, shortest_us: u64) -> Vec<Stretch<'_>> {
    let (mut lane, mut weight_so_far) = (Vec::new(), 0.0);
    for sample in samples {
        weight_so_far += sample.weight as f64;
        let start_us = end_of(&lane);
        let end_us = ((weight_so_far * us_per_unit).round() as u64).max(start_us.saturating_add(shortest_us));
        lane.push(Stretch { start_us, end_us, sample });
    }
    lane
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From pairs of a time and a weight, both in thousands.
    fn place(placing: Placing, is_shared: bool, samples: &[(u64, u64)]) -> Vec<Vec<(u64, u64)>> {
        let sample = |&(time, weight): &(u64, u64)| Sample { time_ns: time * 1000, weight: weight * 1000, path: None };
        let samples: Vec<_> = samples.iter().map(sample).collect();
        let bounds = |lane: Vec<Stretch<'_>>| lane.iter().map(|stretch| (stretch.start_us, stretch.end_us)).collect();
        placing.lanes(&samples, is_shared).into_iter().map(bounds).collect()
    }

    const CLOCK: Placing = Placing::Times { slack_ns: 0, is_clock: true };

    #[test]
    fn jitter_is_closed_and_a_real_gap_is_kept() {
        let placed = place(CLOCK, false, &[(10, 100), (113, 100), (205, 100), (500, 100)]);
        assert_eq!(placed, [[(10, 110), (110, 210), (210, 310), (500, 600)]]);
    }

    #[test]
    fn the_running_between_two_waits_stays_a_gap() {
        let waits = Placing::Times { slack_ns: 0, is_clock: false };
        assert_eq!(place(waits, false, &[(0, 100), (103, 100)]), [[(0, 100), (103, 203)]]);
    }

    #[test]
    fn only_threads_without_ids_run_side_by_side() {
        let samples = [(0, 100), (10, 100), (100, 100), (110, 100)];
        assert_eq!(place(CLOCK, true, &samples), [[(0, 100), (100, 200)], [(10, 110), (110, 210)]]);
        assert_eq!(place(CLOCK, false, &samples), [[(0, 100), (100, 200), (200, 300), (300, 400)]]);
    }

    #[test]
    fn a_count_reaches_back_to_the_last_sample_but_not_over_a_pause() {
        let placed =
            place(Placing::Counts { usual_ns_per_unit: 1.0 }, false, &[(50, 10), (65, 10), (65, 10), (900, 10)]);
        assert_eq!(placed, [[(40, 50), (50, 65), (65, 66), (890, 900)]]);
    }
}
