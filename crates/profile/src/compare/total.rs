//! The changes of the total and of the elapsed time.

use super::costs::Series;
use super::design::{Design, measures_time};
use super::drift::{STATED_LIMIT, margin_of_runs};
use super::noise::Noise;
use super::statistics::{Difference, critical_score, mean};
use super::{Change, Per, Verdict};
use crate::Run;
use crate::view::View;

/// The significance level of the intervals, over all looks at the runs. It is low because the gate rests on it.
const MISSES: f64 = 0.01;
/// Starting a process, and noticing its end, can take this much longer in one run than in the next.
const ELAPSED_SLACK_SECONDS: f64 = 0.02;

/// Unless runs take turns, the machine may change the elapsed time by this factor: by its drift, and by delays.
const ELAPSED_LIMIT: f64 = 1.15 * STATED_LIMIT;

pub struct Totals<'a> {
    pub design: &'a Design,
    pub noise: &'a Noise,
    pub looks: u32,
}

impl Totals<'_> {
    pub fn change(&self, totals: &Series) -> Change {
        let [base, new] = totals.each_ref().map(|side| mean(side));
        let interval = match self.design.difference_of(totals) {
            _ if self.noise.is_exact => [new - base; 2],
            Some(difference) => self.interval(base, new, &difference),
            None => {
                let evidence = self.noise.weigh_total(totals);
                evidence.interval(critical_score(0.025 / f64::from(self.looks), evidence.degrees_of_freedom))
            }
        };
        judged(base, new, interval)
    }

    /// A busy neighbour delays a program far more than it slows it, so the CPU time's drift is no guide.
    pub fn elapsed_change(&self, seconds: &Series, slack: f64) -> Change {
        let [base, new] = seconds.each_ref().map(|side| mean(side));
        let interval = match self.design.difference_of(seconds) {
            Some(difference) => self.interval(base, new, &difference),
            None => [(new - slack).max(0.0) / ELAPSED_LIMIT - base, (new + slack) * ELAPSED_LIMIT - base],
        };
        judged(base, new, interval)
    }

    fn interval(&self, base: f64, new: f64, difference: &Difference) -> [f64; 2] {
        let margin = margin_of_runs(difference, MISSES / f64::from(self.looks));
        let [low, high] = [-margin, margin].map(|margin| base * (difference.estimate + margin).exp_m1());
        // The mean of the logarithms may lie a little apart from the logarithm of the means.
        [low.min(new - base), high.max(new - base)]
    }
}

fn judged(base: f64, new: f64, interval: [f64; 2]) -> Change {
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

/// Seconds for each run, entry or item.
pub struct Clocks {
    pub elapsed: Series,
    pub cpu: Series,
    /// How far one run's elapsed time may be off.
    pub slack: f64,
}

impl Clocks {
    /// `None` unless each run lasted as long as its work took, and time is what is compared.
    pub fn of(sides: [&[View<'_>]; 2], per: Per, work: [f64; 2]) -> Option<Self> {
        let is_timed = |view: &View<'_>| {
            let run = &view.profile.run;
            measures_time(view)
                && view.profile.health.is_some()
                && (run.is_whole_command || run.region_entries().is_some())
        };
        if matches!(per, Per::Second | Per::Share) || !sides.into_iter().flatten().all(is_timed) {
            return None;
        }
        let series = |seconds: fn(&Run) -> f64| {
            [0, 1].map(|side| {
                let runs = sides[side].iter().map(|view| &view.profile.run);
                let units = |run: &Run| {
                    run.region_entries().filter(|_| per == Per::Entry).map_or(work[side], |count| count as f64)
                };
                Vec::from_iter(runs.map(|run| seconds(run) / units(run)))
            })
        };
        let slack = mean(&series(|_| ELAPSED_SLACK_SECONDS)[1]);
        Some(Self { elapsed: series(Run::sampled_seconds), cpu: series(|run| run.cpu_seconds), slack })
    }

    /// Whether most of what the elapsed time grew by is no CPU time.
    pub fn waits_more(&self) -> bool {
        let [elapsed, cpu] = [&self.elapsed, &self.cpu].map(|[base, new]| mean(new) - mean(base));
        elapsed > 2.0 * cpu.max(0.0)
    }
}
