//! How much of a difference between the sides the machine can have made.
//!
//! The typical function's ratio says where the machine's speed went, but a change to most functions
//! looks the same. So that ratio counts only within a bound, whose evidence the change cannot move.

use serde::Serialize;

use super::costs::{Costs, Series};
use super::design::Design;
use super::statistics::{Difference, mean, variance, weighted_median};

/// With no better evidence, the machine is taken to differ by at most this factor.
pub const STATED_LIMIT: f64 = 1.8;
/// A machine's speed moves more between two blocks of runs than within one: by this many standard
/// deviations, and at least by this factor.
const DEVIATIONS_BETWEEN_BLOCKS: f64 = 8.0;
const LEAST_BETWEEN_BLOCKS: f64 = 1.1;
/// Counts of instructions repeat about this well.
const INSTRUCTIONS_SLACK: f64 = 1.03;
/// A function with fewer samples than this on a side says little about the drift.
const ENOUGH_SAMPLES: f64 = 10.0;
/// Functions with less of the cost than this may lie within the bound by chance.
const LEAST_WITNESS_SHARE: f64 = 0.25;

/// What bounds the drift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Interleaving,
    Repeats,
    Instructions,
    StatedLimit,
    /// Shares, and the seconds of a saturated service, do not say how much work was done.
    Unbounded,
}

#[derive(Clone, Copy)]
pub struct Drift {
    /// What the machine most likely multiplied each cost by.
    pub ratio: f64,
    /// The lowest and the highest that it can have.
    pub bound: [f64; 2],
    pub evidence: Evidence,
    /// The part of the base's cost that moved by about `ratio`. At 0, only the bound is known.
    pub witness_share: f64,
}

/// One function's logarithm of a ratio.
#[derive(Clone, Copy)]
struct Move {
    log: f64,
    error: f64,
    base: f64,
}

/// The costs in each pair are in samples.
fn moves(pairs: impl Iterator<Item = [f64; 2]>, jitter: f64) -> Vec<Move> {
    let pairs = pairs.filter(|pair| pair[0].min(pair[1]) >= ENOUGH_SAMPLES);
    let error = |x: f64, y: f64| (1.0 / x + 1.0 / y + 2.0 * jitter * jitter).sqrt();
    pairs.map(|[x, y]| Move { log: (y / x).ln(), error: error(x, y), base: x }).collect()
}

impl Move {
    fn fits(&self, [low, high]: [f64; 2]) -> bool {
        (low - 2.0 * self.error..=high + 2.0 * self.error).contains(&self.log)
    }
}

/// With only two functions, either may be the one that changed. `of_two` picks the one that shows the drift.
fn typical(moves: &[Move], of_two: fn(f64, f64) -> f64) -> Option<f64> {
    let centre = match moves {
        [first, second] => of_two(first.log, second.log),
        // Weights are capped, so that no single function decides the median.
        _ => weighted_median(
            moves.iter().map(|one| (one.log, if moves.len() < 5 { 1.0 } else { one.error.recip() })).collect(),
        )?,
    };
    let near = moves.iter().filter(|one| one.fits([centre; 2])).map(|one| (one.log, one.error.powi(-2)));
    let (sum, weights) = near.fold((0.0, 0.0), |sum, (log, weight)| (sum.0 + log * weight, sum.1 + weight));
    Some(sum / weights)
}

fn smaller_move(first: f64, second: f64) -> f64 {
    if first.abs() < second.abs() { first } else { second }
}

/// The ratio of the second cost to the first in the typical pair. Costs are in samples.
pub fn typical_ratio(pairs: impl Iterator<Item = [f64; 2]>, jitter: f64) -> f64 {
    typical(&moves(pairs, jitter), smaller_move).map_or(1.0, f64::exp)
}

impl Drift {
    pub const NONE: Self = Self { ratio: 1.0, bound: [1.0; 2], evidence: Evidence::Instructions, witness_share: 1.0 };

    /// `costs` must be from before any filter. `jitter` is a function's noise in a side's mean.
    pub fn estimate(costs: &Costs, design: &Design, jitter: f64) -> Self {
        // Both sides count as if they had the samples of the one that has fewer.
        let rate =
            (0..2).map(|side| costs.whole[side].len() as f64 / costs.sample_costs[side]).fold(f64::MAX, f64::min);
        let all = moves(costs.own.iter().map(|series| series.each_ref().map(|side| rate * mean(side))), jitter);
        let share_of = |moves: &[Move]| {
            moves.iter().map(|one| one.base).sum::<f64>() / all.iter().map(|one| one.base).sum::<f64>().max(1.0)
        };
        let within = |range| Vec::from_iter(all.iter().copied().filter(|one| one.fits(range)));
        let (bound, evidence) = bound(&costs.whole, design);
        let [low, high] = bound.map(f64::ln);
        let log = if evidence == Evidence::Unbounded {
            // If it is unclear which of the two changed, assume that one got slower, since a gate must not miss that.
            typical(&all, f64::min).or(Some(0.0))
        } else {
            typical(&all, smaller_move).and_then(|log| {
                if (low..=high).contains(&log) {
                    return Some(log);
                }
                // A small function's wide error may reach into the bound although it moved with the others.
                let mut witnesses = within([low, high]);
                witnesses.retain(|one| !one.fits([log; 2]));
                let log = typical(&witnesses, smaller_move).filter(|_| share_of(&witnesses) >= LEAST_WITNESS_SHARE)?;
                Some(log.clamp(low, high))
            })
        };
        let witness_share = log.map_or(0.0, |log| share_of(&within([log; 2])));
        Self { ratio: log.map_or(1.0, f64::exp), bound, evidence, witness_share }
    }

    pub fn is_bounded(&self) -> bool {
        self.evidence != Evidence::Unbounded
    }
}

/// How far off a difference of interleaved runs' logarithms may be. Student's margin for a few runs allows any
/// noise at all, and would make three runs show less than one does.
pub fn margin_of_runs(difference: &Difference, significance: f64) -> f64 {
    difference.margin(significance).min(STATED_LIMIT.ln() + 3.0 * difference.error)
}

fn bound(totals: &Series, design: &Design) -> ([f64; 2], Evidence) {
    let around = |factor: f64| [factor.recip(), factor];
    let logs = totals.each_ref().map(|side| Vec::from_iter(side.iter().map(|total| total.max(1e-300).ln())));
    let of_runs = if design.has_unknown_work {
        return ([0.0, f64::INFINITY], Evidence::Unbounded);
    } else if let Some(difference) = design.difference_of(totals) {
        (around(margin_of_runs(&difference, 0.001).max(0.01).exp()), Evidence::Interleaving)
    } else if totals.iter().all(|side| side.len() >= 3) {
        let deviation = mean(&logs.each_ref().map(|side| variance(side))).sqrt();
        let factor = (DEVIATIONS_BETWEEN_BLOCKS * deviation).exp().clamp(LEAST_BETWEEN_BLOCKS, STATED_LIMIT);
        (around(factor.max((2.0 * deviation).exp())), Evidence::Repeats)
    } else {
        (around(STATED_LIMIT), Evidence::StatedLimit)
    };
    // A slower machine runs the same instructions, and takes longer over each.
    let Some(ratio) = design.cost_per_instruction else { return of_runs };
    let [low, high] = [ratio.min(1.0) / INSTRUCTIONS_SLACK, ratio.max(1.0) * INSTRUCTIONS_SLACK];
    if design.is_interleaved {
        return ([low.max(of_runs.0[0]), high.min(of_runs.0[1])], of_runs.1);
    }
    ([low.max(STATED_LIMIT.recip()), high.min(STATED_LIMIT)], Evidence::Instructions)
}
