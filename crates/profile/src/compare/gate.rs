//! The gate for continuous integration.

use super::{Change, Comparison, Verdict};

/// With unknown work, the findings rest on the functions that are taken to be unchanged having this much of the cost.
const SURE_WITNESS_SHARE: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The measured change is at most the limit.
    Passed,
    /// The measured change is above the limit, and may be noise.
    Inconclusive,
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Total,
    Elapsed,
    Findings,
}

#[derive(Clone, Copy)]
pub struct Gate {
    /// This and the figures below are fractions of the base.
    pub limit: f64,
    pub outcome: Outcome,
    /// What decided, and by how much it changed.
    pub measure: Measure,
    pub change: f64,
    /// The highest that the total or the elapsed time may have changed by.
    pub at_most: f64,
    /// More runs would hardly change the outcome.
    pub is_settled: bool,
}

/// One measure's change, and the lowest that it may be.
struct Reading {
    measure: Measure,
    change: f64,
    at_least: f64,
    is_beyond_noise: bool,
}

impl Gate {
    pub(super) fn judge(comparison: &Comparison, limit: f64) -> Self {
        let of_change = |measure, change: &Change| Reading {
            measure,
            change: change.amount() / change.base,
            at_least: change.interval[0] / change.base,
            is_beyond_noise: change.verdict == Verdict::Slower,
        };
        let mut readings = vec![of_change(Measure::Total, &comparison.total)];
        readings.extend(comparison.elapsed.iter().map(|elapsed| of_change(Measure::Elapsed, elapsed)));
        readings.extend((!comparison.is_exact).then(|| of_findings(comparison)));

        // Sums in another order differ in their last digits.
        let is_above = |fraction: f64| fraction > limit + 1e-12;
        let rank = |reading: &Reading| (is_above(reading.change) && reading.is_beyond_noise, reading.change);
        let worst =
            readings.iter().fold(&readings[0], |worst, other| if rank(other) > rank(worst) { other } else { worst });
        let changes = [comparison.total].into_iter().chain(comparison.elapsed);
        let at_most = changes.map(|change| change.interval[1] / change.base).fold(worst.change, f64::max);
        let (outcome, is_settled) = match (is_above(worst.change), worst.is_beyond_noise) {
            (false, _) => (Outcome::Passed, !is_above(at_most)),
            (true, false) => (Outcome::Inconclusive, false),
            (true, true) => (Outcome::Failed, readings.iter().any(|reading| is_above(reading.at_least))),
        };
        Self { limit, outcome, measure: worst.measure, change: worst.change, at_most, is_settled }
    }
}

/// The findings can show a regression that a faster machine, or a saturated service, keeps out of the total.
fn of_findings(comparison: &Comparison) -> Reading {
    let Comparison { origins, drift, total, .. } = comparison;
    let excess = origins.iter().map(|origin| origin.excess).sum::<f64>() / drift.ratio;
    let error = origins.iter().fold(0.0, |sum: f64, origin| sum.hypot(origin.error));
    let amount = if drift.is_bounded() { excess.min(comparison.found()) } else { excess };
    Reading {
        measure: Measure::Findings,
        change: amount / total.base,
        at_least: (amount - 2.0 * error) / total.base,
        is_beyond_noise: drift.is_bounded() || drift.witness_share >= SURE_WITNESS_SHARE,
    }
}
