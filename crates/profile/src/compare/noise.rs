//! How far a cost can move without any change to the code. `docs/comparing.md` gives the rule.

use super::costs::{Costs, Series, is_page_fault};
use super::design::Design;
use super::drift::{Drift, typical_ratio};
use super::statistics::{mean, upper_tail, weighted_median};
use crate::Function;

/// A function with fewer samples than this says little about the noise.
const ENOUGH_SAMPLES: f64 = 20.0;
/// The runs' own evidence on a function's spread is weighed against this many degrees of freedom.
const PRIOR_FREEDOM: f64 = 12.0;
/// With this many degrees of freedom, Student's distribution is the normal one.
const ENDLESS_FREEDOM: f64 = 1e4;
/// What is left of a function's own noise however many runs take turns, as a fraction of its cost.
const INTERLEAVED_BIAS: f64 = 0.01;
/// The same for runs in blocks, as a part of the usual noise of one run.
const BIAS_IN_BLOCKS: f64 = 0.35;
/// How far from 1 the power to which a function follows the machine's speed usually is.
const POWER_SPREAD: f64 = 0.5;
/// The median of a chi-squared variable with one degree of freedom.
const CHI_SQUARED_MEDIAN: f64 = 0.455;

/// Beyond this, the functions differ because many of them changed.
const MOST_JITTER: f64 = 0.2;
/// The ways into Go's collector and scheduler.
const GO_RUNTIME_WORK: [&str; 8] = [
    "runtime.gcBgMarkWorker",
    "runtime.gcAssistAlloc",
    "gcWriteBarrier",
    "runtime.wbBufFlush",
    "runtime.bulkBarrierPreWrite",
    "runtime.bgsweep",
    "runtime.schedule",
    "runtime.sysmon",
];

#[derive(Clone)]
pub struct Noise {
    pub drift: Drift,
    /// The ratios that the machine alone may explain.
    machine: [f64; 2],
    pub is_exact: bool,
    pub is_interleaved: bool,
    runs: [f64; 2],
    sample_costs: [f64; 2],
    /// The variance of a count, over that of independent samples.
    dispersion: f64,
    /// A function's noise as a fraction of its cost: new in each run, and common to a side's runs.
    jitter: f64,
    bias: f64,
    /// Each run's speed beside the others of its side.
    run_drifts: Series,
}

pub struct Evidence {
    pub means: [f64; 2],
    pub excess: f64,
    pub error: f64,
    /// 0 for a ratio that the machine may explain.
    pub score: f64,
    pub degrees_of_freedom: f64,
    /// The ratios that the machine alone may explain.
    pub machine: [f64; 2],
    /// Whether most pairs of a base run and a new run differ in the same direction.
    pub runs_agree: bool,
}

impl Evidence {
    pub fn p_value(&self) -> f64 {
        2.0 * upper_tail(self.score.abs(), self.degrees_of_freedom)
    }

    /// The confidence interval of the change, net of the machine's drift. Its low end is a ratio, so no cost falls
    /// below nothing.
    pub fn interval(&self, errors: f64) -> [f64; 2] {
        let ([x, y], [slowest, fastest], margin) =
            (self.means, [self.machine[1], self.machine[0]], errors * self.error);
        let low = y / slowest * (-margin / y.max(f64::MIN_POSITIVE)).exp();
        [low.min(y) - x, ((y + margin) / fastest).max(y) - x]
    }
}

fn means(series: &Series) -> [f64; 2] {
    [mean(&series[0]), mean(&series[1])]
}

impl Noise {
    /// `costs` must be from before any filter.
    pub fn fit(costs: &Costs, design: &Design) -> Self {
        let is_interleaved = design.is_interleaved;
        let sample_costs = costs.sample_costs.map(|cost| cost.max(f64::MIN_POSITIVE));
        let runs = [0, 1].map(|side| costs.whole[side].len() as f64);
        let in_samples = |costs: [f64; 2]| [0, 1].map(|side| costs[side] / sample_costs[side]);
        let [base_samples, new_samples] = in_samples(means(&costs.whole));
        let usual_jitter = (3.4 / base_samples.min(new_samples).sqrt()).clamp(0.03, 0.07);
        let mut noise = Self {
            drift: Drift::NONE,
            machine: [1.0; 2],
            is_exact: costs.is_exact,
            is_interleaved,
            runs,
            sample_costs,
            dispersion: 1.0,
            jitter: usual_jitter,
            bias: 0.0,
            run_drifts: runs.map(|count| vec![1.0; count as usize]),
        };
        if costs.is_exact || design.is_one_run {
            return noise;
        }
        noise.drift = Drift::estimate(costs, design, usual_jitter / runs[0].min(runs[1]).sqrt());
        noise.fit_run_drifts(costs);
        if noise.degrees_of_freedom_of_runs() >= 2.0 {
            noise.jitter = noise.jitter_between_runs(costs).unwrap_or(usual_jitter);
            noise.bias = if is_interleaved { INTERLEAVED_BIAS } else { BIAS_IN_BLOCKS * usual_jitter };
        } else {
            noise.jitter = noise
                .jitter_between_functions(costs)
                .map_or(usual_jitter, |seen| seen.clamp(usual_jitter, MOST_JITTER));
        }
        noise.machine = noise.reach_of_machine();
        noise.dispersion = noise.dispersion_of(costs);
        noise
    }

    fn fit_run_drifts(&mut self, costs: &Costs) {
        for side in [0, 1] {
            let drifts = &mut self.run_drifts[side];
            for (run, drift) in drifts.iter_mut().enumerate() {
                let pairs = costs
                    .own
                    .iter()
                    .map(|series| [mean(&series[side]), series[side][run]].map(|cost| cost / self.sample_costs[side]));
                *drift = typical_ratio(pairs, self.jitter);
            }
            let centre = mean(drifts);
            drifts.iter_mut().for_each(|drift| *drift /= centre);
        }
    }

    fn degrees_of_freedom_of_runs(&self) -> f64 {
        self.runs[0] + self.runs[1] - 2.0
    }

    /// The power to which a function follows the machine's speed from run to run, and its standard
    /// error. Arithmetic hardly feels a busy neighbour, where code that misses the cache does.
    fn power(&self, series: &Series) -> (f64, f64) {
        let (mut sum, mut precision) = (POWER_SPREAD.powi(-2), POWER_SPREAD.powi(-2));
        for side in [0, 1] {
            let centre = mean(&series[side]);
            let weight = centre * centre / self.variance_of_a_run(centre, side).max(f64::MIN_POSITIVE);
            for (cost, drift) in series[side].iter().zip(&self.run_drifts[side]).filter(|_| centre > 0.0) {
                sum += weight * (drift - 1.0) * (cost / centre - 1.0);
                precision += weight * (drift - 1.0).powi(2);
            }
        }
        ((sum / precision).clamp(0.0, 2.0), precision.sqrt().recip())
    }

    /// Each run's squared distance from its side's mean, with that mean and the side.
    fn residuals<'a>(&'a self, series: &'a Series) -> impl Iterator<Item = (f64, f64, usize)> + 'a {
        let (power, error) = self.power(series);
        // Fitting the exponent costs one degree of freedom.
        let degrees_of_freedom = self.degrees_of_freedom_of_runs().max(2.0);
        let unbias = degrees_of_freedom / (degrees_of_freedom - 1.0 + (error / POWER_SPREAD).powi(2));
        [0, 1].into_iter().flat_map(move |side| {
            let steadied =
                series[side].iter().zip(&self.run_drifts[side]).map(|(cost, drift)| cost / drift.powf(power));
            let steadied: Vec<_> = steadied.collect();
            let centre = mean(&steadied);
            steadied.into_iter().map(move |cost| (unbias * (cost - centre).powi(2), centre, side))
        })
    }

    /// Estimated from the functions that have enough samples for it to show above the counting noise.
    fn jitter_between_runs(&self, costs: &Costs) -> Option<f64> {
        let large =
            costs.own.iter().filter(|series| (0..2).all(|side| mean(&series[side]) >= 100.0 * self.sample_costs[side]));
        let of_function = |series| {
            let spread: f64 = self.residuals(series).map(|(square, centre, _)| square / (centre * centre)).sum();
            spread / self.degrees_of_freedom_of_runs()
                - mean(&[0, 1].map(|side| self.sample_costs[side] / mean(&series[side])))
        };
        let squares: Vec<_> = large.map(of_function).collect();
        (!squares.is_empty()).then(|| mean(&squares).max(0.0).sqrt().max(0.025))
    }

    /// With single runs, from how far the large functions' ratios lie from the drift. A machine whose speed changes
    /// during a run slows only the functions of that moment.
    fn jitter_between_functions(&self, costs: &Costs) -> Option<f64> {
        let large = costs
            .own
            .iter()
            .map(means)
            .filter(|&pair| pair[0].min(pair[1]) > 0.0 && self.samples_in(pair) >= 3.0 * ENOUGH_SAMPLES);
        let large = Vec::from_iter(large);
        let log_ratio = |[x, y]: [f64; 2]| (y / x).ln();
        let centre =
            weighted_median(large.iter().map(|&pair| (log_ratio(pair), 1.0)).collect()).filter(|_| large.len() >= 8)?;
        // Counting explains part of each distance, and is allowed for elsewhere.
        let unexplained = |&pair: &[f64; 2]| {
            let counting: f64 = (0..2).map(|side| self.sample_costs[side] / pair[side]).sum();
            ((log_ratio(pair) - centre).powi(2) / CHI_SQUARED_MEDIAN - counting, 1.0)
        };
        weighted_median(large.iter().map(unexplained).collect()).map(|variance| (variance.max(0.0) / 2.0).sqrt())
    }

    /// Functions follow the machine's speed unequally, so any ratio from 1 to beyond the drift may
    /// be the machine. Interleaved runs see the same speed on both sides, so their range is far smaller.
    fn reach_of_machine(&self) -> [f64; 2] {
        let Drift { ratio, bound, witness_share, .. } = self.drift;
        let ends = match (witness_share > 0.0 || !self.drift.is_bounded(), self.is_interleaved) {
            (false, _) => bound,
            (true, true) => [ratio.powf(0.75), ratio.powf(1.25)],
            (true, false) => [1.0, ratio.powf(1.5)],
        };
        [ends[0].min(ends[1]), ends[0].max(ends[1])]
    }

    fn dispersion_of(&self, costs: &Costs) -> f64 {
        let counting = Self { jitter: 0.0, bias: 0.0, ..self.clone() };
        let pairs = costs.own.iter().map(means).filter(|&pair| self.samples_in(pair) >= ENOUGH_SAMPLES);
        let squares: Vec<_> = pairs
            .map(|[x, y]| ((y - self.drift.ratio * x).powi(2) / counting.variance([x, y], self.drift.ratio, 1.0), 1.0))
            .collect();
        // Among a few functions, the median may be the change itself.
        weighted_median(squares.clone())
            .filter(|_| squares.len() >= 8)
            .map_or(1.0, |median| (median / CHI_SQUARED_MEDIAN).clamp(1.0, 4.0))
    }

    /// In the runs of both sides together.
    pub fn samples_in(&self, means: [f64; 2]) -> f64 {
        (0..2).map(|side| means[side] / self.sample_costs[side] * self.runs[side]).sum()
    }

    fn variance_of_a_run(&self, cost: f64, side: usize) -> f64 {
        self.dispersion * cost * self.sample_costs[side] + (self.jitter * cost).powi(2)
    }

    /// Of `y - ratio * x`, if that ratio were the true one.
    fn variance(&self, [x, y]: [f64; 2], ratio: f64, spread: f64) -> f64 {
        let base = (x + y) / (1.0 + ratio);
        let of_runs = ratio * ratio * self.variance_of_a_run(base, 0) / self.runs[0]
            + self.variance_of_a_run(ratio * base, 1) / self.runs[1];
        (spread * of_runs + 2.0 * (self.bias * ratio * base).powi(2)).max(f64::MIN_POSITIVE)
    }

    pub fn error(&self, means: [f64; 2]) -> f64 {
        if self.is_exact { 0.0 } else { self.variance(means, self.drift.ratio, 1.0).sqrt() }
    }

    /// `spread` is the function's variance between runs, over the usual one.
    pub fn score(&self, [x, y]: [f64; 2], spread: f64) -> f64 {
        let beyond = |ratio: f64| (y - ratio * x) / self.variance([x, y], ratio, spread).sqrt();
        beyond(self.machine[1]).max(0.0) + beyond(self.machine[0]).min(0.0)
    }

    pub fn degrees_of_freedom(&self) -> f64 {
        if self.degrees_of_freedom_of_runs() < 2.0 {
            ENDLESS_FREEDOM
        } else {
            2.0 * PRIOR_FREEDOM + self.degrees_of_freedom_of_runs()
        }
    }

    /// Whether an `excess` over the drift also shows in the measured `change`. What got no costlier is never slower.
    pub fn is_plain(&self, change: f64, excess: f64) -> bool {
        change / excess > if self.drift.is_bounded() { 0.25 } else { 0.0 }
    }

    /// Between blocks, a function may follow the machine otherwise than it did within them. So most of the `floor`
    /// must be reached whether it follows in full or not at all.
    pub fn holds_at_any_power(&self, evidence: &Evidence, floor: f64) -> bool {
        let [x, y] = evidence.means;
        let reaches = |ratio: f64| (y - ratio * x) * evidence.excess.signum() >= floor * 2.0 / 3.0;
        self.is_interleaved || !self.drift.is_bounded() || reaches(1.0) && reaches(self.drift.ratio)
    }

    /// Whether there are enough runs for one outlier not to decide.
    pub fn has_spare_runs(&self) -> bool {
        self.runs[0].min(self.runs[1]) >= 3.0
    }

    /// Whether the cost below a function depends too much on the machine's state for these runs to judge it.
    /// Page faults can cost ten times as much in one run as in the next, and Go shares out its runtime's
    /// work by whether a CPU is idle.
    pub fn is_unsteady(&self, function: &Function) -> bool {
        is_page_fault(function) && !self.has_spare_runs()
            || GO_RUNTIME_WORK.contains(&&*function.name) && !self.is_interleaved
    }

    /// `unsteady` is the part that is below [such functions](Self::is_unsteady).
    pub fn weigh(&self, series: &Series, unsteady: [f64; 2]) -> Evidence {
        if !self.has_spare_runs() || self.is_exact || self.drift.ratio == 1.0 {
            return self.weigh_at_drift(series, unsteady);
        }
        let (power, error) = self.power(series);
        let [low, high] = [power - error, power + error].map(|power| self.drift.ratio.powf(power));
        let own = Self {
            drift: Drift { ratio: self.drift.ratio.powf(power), ..self.drift },
            machine: [low.min(high), low.max(high)],
            ..self.clone()
        };
        own.weigh_at_drift(series, unsteady)
    }

    /// The total follows the machine's speed to the power of 1, and so stays within its bound.
    pub fn weigh_total(&self, totals: &Series) -> Evidence {
        let machine = self.machine.map(|ratio| ratio.clamp(self.drift.bound[0], self.drift.bound[1]));
        Self { machine, ..self.clone() }.weigh_at_drift(totals, [0.0; 2])
    }

    fn weigh_at_drift(&self, series: &Series, unsteady: [f64; 2]) -> Evidence {
        let (power, _) = self.power(series);
        let (means, degrees_of_freedom) = (means(series), self.degrees_of_freedom());
        let excess = means[1] - self.drift.ratio * means[0];
        let level = |side: usize, run: usize| {
            series[side][run] / self.run_drifts[side][run].powf(power) * if side == 0 { self.drift.ratio } else { 1.0 }
        };
        let pairs = (0..series[0].len()).flat_map(|base| (0..series[1].len()).map(move |new| (base, new)));
        let agreeing = pairs.filter(|&(base, new)| (level(1, new) - level(0, base)) * excess > 0.0).count() as f64;
        let agreement = agreeing / (self.runs[0] * self.runs[1]);
        if self.is_exact {
            // Sums of the same counts in another order may differ in their last digits.
            let is_real = agreement == 1.0 && excess.abs() > 1e-13 * means[0];
            let score = if is_real { 1e6_f64.copysign(excess) } else { 0.0 };
            return Evidence {
                means,
                excess,
                error: 0.0,
                score,
                degrees_of_freedom,
                machine: self.machine,
                runs_agree: is_real,
            };
        }
        let squares = self.residuals(series).filter(|residual| residual.1 > 0.0);
        let seen: f64 = squares.map(|(square, centre, side)| square / self.variance_of_a_run(centre, side)).sum();
        let spread = (PRIOR_FREEDOM + seen) / (PRIOR_FREEDOM + self.degrees_of_freedom_of_runs());
        let doubt = unsteady[1] - self.drift.ratio * unsteady[0];
        let usual_error = self.variance(means, self.drift.ratio, spread).sqrt();
        let error = usual_error.hypot(doubt);
        Evidence {
            means,
            excess,
            error,
            score: self.score(means, spread) * usual_error / error,
            degrees_of_freedom,
            machine: self.machine,
            runs_agree: agreement >= 0.75,
        }
    }

    /// What it would be with this many runs a side, taking turns.
    pub fn with_interleaved_runs(&self, runs: usize) -> Self {
        Self {
            runs: [runs as f64; 2],
            bias: INTERLEAVED_BIAS,
            machine: [self.drift.ratio; 2],
            is_interleaved: true,
            ..self.clone()
        }
    }
}
