//! The change of the total, and the gate for continuous integration.

use super::costs::Series;
use super::noise::Noise;
use super::statistics::{Welch, mean};
use super::{Change, Comparison, Per, Verdict};

/// With fewer runs a side, their spread says too little of the machine's.
const FEWEST_RUNS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    Passed,
    Inconclusive,
    Failed,
}

fn on_logarithms(totals: &Series) -> Option<Welch> {
    let is_fit = |side: &Vec<f64>| side.len() >= FEWEST_RUNS && side.iter().all(|&total| total > 0.0);
    let [base, new] = totals.each_ref().map(|side| side.iter().map(|total| total.ln()).collect::<Vec<_>>());
    Welch::new(&base, &new).filter(|_| totals.iter().all(is_fit))
}

/// `excess` is what the flagged functions account for.
pub fn change(totals: &Series, noise: &Noise, excess: f64, per: Per) -> Change {
    let [base, new] = totals.each_ref().map(|side| mean(side));
    let interval = match on_logarithms(totals) {
        _ if noise.is_exact || per == Per::Share => [new - base; 2],
        Some(welch) => welch.interval().map(|logarithm| base * logarithm.exp_m1()),
        // The drift may be the machine's or the code's, and the machine may have hidden as much.
        None => {
            let margin = 2.0 * noise.error([base, new]);
            [excess.min(new - base) - margin, excess.max(new - base) + margin]
        }
    };
    let least = 1e-12 * base;
    let verdict = if interval[0] > least {
        Verdict::Slower
    } else if interval[1] < -least {
        Verdict::Faster
    } else {
        Verdict::Unclear
    };
    Change { base, new, excess: new - base, interval, score: 0.0, verdict }
}

impl Comparison {
    /// `limit` is a fraction of the base total.
    pub fn gate(&self, limit: f64) -> Gate {
        let allowed = limit * self.total.base;
        let is_total_above =
            on_logarithms(&self.run_totals).is_some_and(|welch| welch.chance_of_no_more_than(limit.ln_1p()) < 0.05);
        let excess = if self.is_exact && self.per != Per::Share { self.total.excess } else { self.excess / self.drift };
        let could_hide = self.per == Per::Share && self.smallest_detectable > limit;
        if excess > allowed || (is_total_above && self.per != Per::Share) {
            Gate::Failed
        } else if self.total.interval[1] > allowed || could_hide {
            Gate::Inconclusive
        } else {
            Gate::Passed
        }
    }
}
