//! `--mode memory`, on targets that allocate known amounts.

mod answers;
mod native;
mod python;
mod safety;

use std::path::PathBuf;

use sampler_tests::{Build, Process, Record, Scratch, Test, Totals, run, sampler};
use serde_json::Value;

use crate::fixtures::{recording_tests, start};

const MIB: f64 = (1 << 20) as f64;

pub fn tests() -> Vec<Test> {
    recording_tests([answers::tests(), native::tests(), python::tests(), safety::tests()].into_iter().flatten())
}

/// It also writes `run.pb.gz`.
pub fn record(scratch: &Scratch) -> Record<'_> {
    Record::new(scratch).rate("--mode", "memory").args(&["-o", "run.pb.gz"])
}

fn build(scratch: &Scratch, name: &str) -> PathBuf {
    Build::new(scratch, &format!("memory/{name}")).compile()
}

/// It waits for its cue.
fn start_steady(scratch: &Scratch, arguments: &[&str]) -> Process {
    start(scratch, &build(scratch, "steady.c"), arguments)
}

/// Requires each function's `retained`, `peak` and `allocated`, in MiB: within 15%, or for none within two samples.
#[track_caller]
fn assert_sizes(totals: &Totals, expected: &[(&str, [f64; 3])]) {
    for (name, sizes) in expected {
        let row = totals.functions.iter().find(|row| row.name == *name);
        let found =
            ["retained", "peak", "allocated"].map(|event| row.map_or(0, |row| row.events[event].total) as f64 / MIB);
        let is_close = found.iter().zip(sizes).all(|(found, size)| (found - size).abs() <= (0.15 * size).max(0.25));
        assert!(is_close, "{name} has {found:?} MiB, and not {sizes:?}: {:#?}", totals.run.health);
    }
}

fn report(scratch: &Scratch, arguments: &[&str]) -> String {
    run(sampler(scratch).arg("report").args(arguments)).expect_status(0).stdout
}

fn report_as_json(scratch: &Scratch, input: &str) -> Value {
    serde_json::from_str(&report(scratch, &[input, "--format", "totals.json"])).unwrap()
}

fn findings(scratch: &Scratch) -> Vec<Value> {
    report_as_json(scratch, "run.pb.gz")["findings"].as_array().unwrap().clone()
}
