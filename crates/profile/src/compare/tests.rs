//! The rule's error rates on simulated counts.

use sampler_walker::mix;

use super::{Comparison, Gate, Outcome, Settings, Verdict, compare};
use crate::view::Options;
use crate::{AggregatedSample, Builder, Event, Function, Profile, Role, Stack, Thread};

const FUNCTIONS: usize = 40;
/// It has 12% of the time.
const PLANTED: usize = 1;
const ROUNDS: usize = 100;

struct Machine(u64);

impl Machine {
    fn uniform(&mut self) -> f64 {
        self.0 = mix(self.0, 0x5eed);
        ((self.0 >> 11) as f64 + 0.5) / (1_u64 << 53) as f64
    }

    fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }

    /// About 3,000 samples. The machine's speed varies by 12%, each function follows it to a power
    /// of its own from 0.7 to 1.4, and each has 4% of noise beside that of counting.
    fn run(&mut self, started: i64, slowdown: f64) -> Profile {
        let (mut builder, speed) = (Builder::default(), (0.12 * self.normal()).exp());
        let thread = builder.thread(Thread::default());
        let mut location = |name: String| builder.frame(Function { name, ..Function::default() });
        let paths = (0..FUNCTIONS)
            .map(|index| ["main".to_owned(), format!("stage{}", index % 4), format!("f{index}")].map(&mut location));
        for (index, path) in paths.collect::<Vec<_>>().into_iter().enumerate() {
            let power = 0.7 + 0.1 * (index * 5 % 8) as f64;
            let usual = 700.0 / (index + 1) as f64 * if index == PLANTED { slowdown } else { 1.0 };
            let expected = usual * speed.powf(power) * (0.04 * self.normal()).exp();
            let samples = (expected + expected.sqrt() * self.normal()).round().max(0.0) as u64;
            let stack = builder.stack(Stack { locations: path.into(), ..Stack::default() });
            builder.aggregate(AggregatedSample {
                event: 0,
                thread,
                labels: None,
                stack,
                samples,
                weight: samples * 1_000_000,
            });
        }
        let mut rest = Profile { events: vec![Event::recorded("cpu-clock", Role::CpuTime)], ..Profile::default() };
        (rest.run.started_unix_ns, rest.run.is_whole_command) = (started, true);
        builder.finish(rest)
    }
}

fn percent_of_comparisons(
    runs: i64,
    is_interleaved: bool,
    slowdown: f64,
    holds: impl Fn(&Comparison) -> bool,
) -> usize {
    let mut machine = Machine(runs as u64);
    let mut comparison = || {
        let [base, new] = [(0, 1.0), (1, slowdown)].map(|(side, slowdown)| {
            let start = |run: i64| if is_interleaved { 1 + 2 * run + side } else { 1 + run + 100 * side };
            (0..runs).map(|run| machine.run(start(run), slowdown)).collect::<Vec<_>>()
        });
        compare([&base, &new], &Options::default(), Settings::default()).unwrap()
    };
    (0..ROUNDS).filter(|_| holds(&comparison())).count() * 100 / ROUNDS
}

fn flags_any(comparison: &Comparison) -> bool {
    comparison
        .functions
        .iter()
        .any(|function| [function.own, function.total].iter().any(|change| change.verdict != Verdict::Unclear))
}

fn finds_it_once(comparison: &Comparison) -> bool {
    let first = &comparison.functions[0];
    first.name == "f1" && first.own.verdict == Verdict::Slower && comparison.origins.len() == 1
}

#[test]
fn unchanged_code_is_rarely_flagged() {
    for (runs, is_interleaved) in [(1, false), (2, false), (5, false), (5, true)] {
        let alarms = percent_of_comparisons(runs, is_interleaved, 1.0, flags_any);
        assert!(alarms <= 5, "{alarms}% with {runs} runs");
    }
}

#[test]
fn a_slower_function_is_found_and_reported_once() {
    for (runs, slowdown, least) in [(5, 1.4, 85), (1, 2.0, 70)] {
        let found = percent_of_comparisons(runs, true, slowdown, finds_it_once);
        assert!(found >= least, "{found}% with {runs} runs");
    }
}

#[test]
fn intervals_hold_the_true_change() {
    let holds_zero = |comparison: &Comparison| {
        let own = comparison.functions.iter().find(|function| function.name == "f1").unwrap().own;
        own.interval[0] < 0.0 && own.interval[1] > 0.0
    };
    assert!(percent_of_comparisons(5, true, 1.0, holds_zero) >= 90);
    let total_holds_zero = |comparison: &Comparison| comparison.total.verdict == Verdict::Unclear;
    assert!(percent_of_comparisons(5, true, 1.0, total_holds_zero) >= 96);
}

#[test]
fn the_gate_fails_regressions_and_little_else() {
    let fails = |comparison: &Comparison| Gate::judge(comparison, 0.05).outcome == Outcome::Failed;
    assert!(percent_of_comparisons(5, true, 1.0, fails) <= 5);
    assert!(percent_of_comparisons(5, true, 2.0, fails) >= 95);
}

/// Each function takes 30% longer, which the stated limit alone would leave to the machine.
#[test]
fn instruction_counts_tell_more_work_from_a_slower_machine() {
    let outcome = |more_instructions: u64| {
        let [base, new] = [(10, 10), (13, more_instructions)].map(|(time, instructions)| {
            let mut run = Machine(1).run(1, 1.0);
            let counted = run.aggregates.iter().map(|aggregate| AggregatedSample {
                event: 1,
                weight: aggregate.weight * instructions,
                ..*aggregate
            });
            let counted: Vec<_> = counted.collect();
            run.aggregates.iter_mut().for_each(|aggregate| {
                (aggregate.samples, aggregate.weight) = (aggregate.samples * time, aggregate.weight * time)
            });
            run.aggregates.extend(counted);
            run.events.push(Event::recorded("instructions", Role::Instructions));
            [run]
        });
        Gate::judge(&compare([&base, &new], &Options::default(), Settings::default()).unwrap(), 0.05).outcome
    };
    assert_eq!([13, 10].map(outcome), [Outcome::Failed, Outcome::Inconclusive]);
}
