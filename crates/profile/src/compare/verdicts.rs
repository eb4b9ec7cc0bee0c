//! Judges every function's self and total cost together, so that false alarms do not add up.

use super::costs::{Costs, Series};
use super::matching::Identity;
use super::noise::{Evidence, Noise};
use super::statistics::{critical_score, holm, mean};
use super::{Change, Origin, Verdict};

const FALSE_ALARMS: f64 = 0.05;
const FEWEST_SAMPLES: f64 = 10.0;
/// The smallest changes to flag, as fractions of the base total. Below them, costs move between
/// functions by themselves, as when a garbage collection falls elsewhere.
const FLOOR: f64 = 0.03;
const FLOOR_WHEN_INTERLEAVED: f64 = 0.0125;
const MOST_RUNS_TO_SUGGEST: usize = 100;

pub struct Verdicts {
    /// By function: self, and total.
    pub changes: Vec<[Change; 2]>,
    /// The smallest change that is flagged, in the costs' unit.
    pub floor: f64,
    base_whole: f64,
    tests: usize,
    false_alarms: f64,
    is_exact: bool,
}

impl Verdicts {
    /// Each of the `looks` at a growing set of runs gets its part of the false alarms. Nothing below
    /// `least_change` is flagged.
    pub fn new(costs: &Costs, functions: &[Identity], noise: &Noise, looks: u32, least_change: f64) -> Self {
        let false_alarms = FALSE_ALARMS / f64::from(looks);
        let unsteady = Vec::from_iter(functions.iter().map(|identity| noise.is_unsteady(&identity.function)));
        let unsteady = costs.in_stacks_with(&unsteady);
        let base_whole = mean(&costs.whole[0]);
        let floor = base_whole
            * noise.drift.ratio
            * if noise.is_exact {
                0.0
            } else if noise.is_interleaved {
                FLOOR_WHEN_INTERLEAVED
            } else {
                FLOOR
            };
        let floor = floor.max(least_change);
        let margin = critical_score(0.025, noise.degrees_of_freedom());
        let change = |evidence: &Evidence| Change {
            base: evidence.means[0],
            new: evidence.means[1],
            excess: evidence.excess,
            interval: evidence.interval(margin),
            score: if evidence.error > 0.0 { evidence.excess / evidence.error } else { evidence.score },
            verdict: Verdict::Unclear,
        };
        let (mut changes, mut tested) = (Vec::new(), Vec::new());
        // Functions that only pass a call on have the same costs, and are one test.
        let mut tests = indexmap::IndexMap::<Vec<u64>, f64>::new();
        for (function, series) in costs.own.iter().zip(&costs.total).map(<[&Series; 2]>::from).enumerate() {
            let evidence = [0, 1].map(|kind| noise.weigh(series[kind], unsteady[function][kind]));
            for (kind, evidence) in evidence.iter().enumerate() {
                let [x, y] = evidence.means;
                if (x * noise.drift.ratio).max(y) > floor
                    && (noise.is_exact || noise.samples_in([x, y]) >= FEWEST_SAMPLES)
                {
                    let entry = tests.entry(series[kind].iter().flatten().map(|cost| cost.to_bits()).collect());
                    let may_be_flagged = evidence.runs_agree
                        && evidence.excess.abs() >= floor
                        && noise.is_plain(y - x, evidence.excess)
                        && noise.holds_at_any_power(evidence, floor);
                    tested.extend(may_be_flagged.then_some((function, kind, entry.index())));
                    entry.or_insert_with(|| evidence.p_value());
                }
            }
            changes.push([change(&evidence[0]), change(&evidence[1])]);
        }
        let passes = holm(&tests.values().copied().collect::<Vec<_>>(), false_alarms);
        for (function, kind, _) in tested.into_iter().filter(|test| passes[test.2]) {
            let Change { base, new, .. } = changes[function][1];
            let change = &mut changes[function][kind];
            change.verdict = match (base > 0.0, new > 0.0) {
                (false, _) => Verdict::New,
                (_, false) => Verdict::Gone,
                _ if change.excess > 0.0 => Verdict::Slower,
                _ => Verdict::Faster,
            };
        }
        Self { changes, floor, base_whole, tests: tests.len(), false_alarms, is_exact: noise.is_exact }
    }

    /// Keeps the table from contradicting the headline and the findings.
    pub fn agree_with(&mut self, total: &Change, origins: &[Origin]) {
        for [_, inclusive] in &mut self.changes {
            // A function such as `main` has all of the cost, so it gets the verdict of the total.
            if inclusive.base >= 0.98 * total.base && inclusive.new >= 0.98 * total.new && !self.is_exact {
                let interval =
                    total.interval.map(|end| (end + inclusive.amount() - total.amount()).max(-inclusive.base));
                let has_moved_alike = inclusive.amount() * total.amount() > 0.0;
                inclusive.verdict = if has_moved_alike { total.verdict } else { Verdict::Unclear };
                inclusive.interval = interval;
            }
        }
        // The evidence on one of its calls may be clear where that on the whole function is not.
        for origin in origins {
            let [own, inclusive] = &mut self.changes[origin.function];
            if own.verdict != origin.verdict && inclusive.amount() * origin.change > 0.0 {
                inclusive.verdict = origin.verdict;
            }
        }
    }

    fn would_pass(&self, noise: &Noise, means: [f64; 2]) -> bool {
        noise.score(means, 1.0).abs()
            >= critical_score(self.false_alarms / 2.0 / self.tests.max(1) as f64, noise.degrees_of_freedom())
    }

    /// In a function with a tenth of the cost, as a fraction of the base total.
    pub fn smallest_detectable(&self, noise: &Noise) -> f64 {
        if noise.is_exact || self.base_whole == 0.0 {
            return if noise.is_exact { 0.0 } else { 1.0 };
        }
        let (base, whole) = (self.base_whole / 10.0, self.base_whole * noise.drift.ratio);
        let fractions = std::iter::successors(Some(self.floor / whole), |fraction| Some(fraction * 1.03));
        let shows = |fraction: &f64| self.would_pass(noise, [base, base * noise.drift.ratio + fraction * whole]);
        fractions.take_while(|&fraction| fraction < 10.0).find(shows).unwrap_or(10.0)
    }

    /// The interleaved runs a side at which this change would be flagged, if it is real.
    pub fn runs_to_settle(&self, noise: &Noise, change: &Change, runs_now: usize) -> Option<usize> {
        let is_large = change.excess.abs() >= self.base_whole * noise.drift.ratio * FLOOR_WHEN_INTERLEAVED;
        let mut counts = (runs_now + usize::from(noise.is_interleaved)).max(3)..=MOST_RUNS_TO_SUGGEST;
        // The largest of many noisy changes overstates itself, so it is discounted.
        let likely = [change.base, change.new - 0.2 * change.excess];
        counts.find(|&runs| is_large && self.would_pass(&noise.with_interleaved_runs(runs), likely))
    }
}
