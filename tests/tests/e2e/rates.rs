//! The spellings of `--frequency`, `--interval` and `--duration`.

use sampler_tests::{Need, Record, Scratch, Stacks, Test, run, sampler, test};

use crate::fixtures::{assert_about, build_split, recording_tests, start_split};

/// An option, its value, and the samples that it gives in half a second of CPU time.
const RATES: [(&str, &str, u64); 5] = [
    ("--frequency", "400", 200),
    ("-F", "2000", 1000),
    ("--interval", "1ms", 500),
    ("-i", "250us", 2000),
    ("-c", "2.5ms", 200),
];

const DURATIONS: [(&str, f64); 4] = [("1", 1.0), ("0.7", 0.7), ("500ms", 0.5), ("0.01m", 0.6)];

pub fn tests() -> Vec<Test> {
    let rates = RATES.map(|(option, value, expected)| {
        let name = format!("{}_{value}", option.trim_start_matches('-'));
        Test::new(name, [], move |scratch| {
            build_split(scratch);
            assert_about("samples", count_samples(scratch, option, value), expected);
        })
    });
    let durations = DURATIONS.map(|(spelling, seconds)| {
        Test::new(format!("duration_{spelling}"), [], move |scratch| {
            lasts_at_least(scratch, spelling, seconds);
        })
    });
    let others = [test!(an_interval_counts_cycles), test!(the_default_interval)];
    recording_tests(rates.into_iter().chain(durations).chain(others))
}

fn count_samples(scratch: &Scratch, option: &str, value: &str) -> u64 {
    let record = Record::new(scratch).rate(option, value);
    record.launch(["./split", "500"]).stacks.total()
}

/// The target never ends, so it is the duration that ends the recording. A busy machine may
/// lengthen it by any amount, which is why only the lower bound is checked.
fn lasts_at_least(scratch: &Scratch, spelling: &str, seconds: f64) {
    let target = start_split(scratch);
    let recorder = Record::new(scratch).args(&["-d", spelling]).start_on(&target);
    let run = recorder.finish().totals.run;
    assert!(run.duration_seconds >= seconds * 0.99, "{run:#?}");
    assert!(run.total > 0, "{run:#?}");
}

/// The CPU's speed is unknown, but it cancels out of the ratio between two intervals.
fn an_interval_counts_cycles(scratch: &Scratch) {
    build_split(scratch);
    let sparse = count_samples(scratch, "--interval", "4000000");
    let dense = count_samples(scratch, "--interval", "1e6");
    assert_about("samples at a quarter of the interval", dense, 4 * sparse);
    assert!((250..=3500).contains(&dense), "{dense}: not 0.5 to 7 GHz");
}

fn the_default_interval(scratch: &Scratch) {
    build_split(scratch);
    let expected = if Need::Pmu.is_met() { 2 * count_samples(scratch, "--interval", "1e7") } else { 299 };
    let outcome = run(sampler(scratch).args(["-o", "-", "--", "./split", "1000"])).expect_status(0);
    assert_about("samples", Stacks::parse(&outcome.stdout).total(), expected);
}
