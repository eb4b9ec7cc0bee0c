//! The formats that are for looking at, each opened by its real viewer in a browser.
//!
//! A browser is slow to start, so a test shows it several files.

mod flame_graph;
mod speedscope;
mod trace;

use std::path::Path;

use sampler_tests::{Build, Need, Record, Recording, Scratch, Test, run, sampler, tools};
use serde::de::DeserializeOwned;

use crate::fixtures::{recording_tests, start};

const HOSTILE_NAME: &str = "</script><b>=1+1";
/// A function's name with what XML and JSON cannot hold as it is, and how it must read.
const CONTROL_NAME: [&str; 2] = ["a\x01\x1b[2J\"&\\]]>z", "a??[2J\"&\\]]>z"];

pub fn tests() -> Vec<Test> {
    let drivers = Need::Other("the viewers' drivers", || tools::folder().join("viewers/node_modules").exists());
    let needs = [Need::Tool("node"), Need::Tool("chromium"), Need::Tool("ip"), Need::Tool("objcopy"), drivers];
    let tests = [flame_graph::tests(), speedscope::tests(), trace::tests()];
    recording_tests(tests.into_iter().flatten().map(|test| test.needing(&needs)))
}

/// Runs a driver from `tests/viewers` with no network but its own loopback: vizviewer listens on all.
#[track_caller]
fn drive<T: DeserializeOwned>(scratch: &Scratch, driver: &str, arguments: &[&str]) -> T {
    let mut command = scratch.command("unshare");
    command
        .args(["--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"])
        .arg(tools::path("node"))
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("viewers").join(driver))
        .args(arguments)
        .env("NODE_PATH", tools::folder().join("viewers/node_modules"))
        .env("CHROMIUM", tools::path("chromium"))
        .env("VIZVIEWER", tools::folder().join("vizviewer/bin/vizviewer"));
    let outcome = run(&mut command).expect_status(0);
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|error| panic!("{error}: {outcome}"))
}

/// Records a program whose process has the hostile name, and whose hot function has the other.
fn record_hostile(scratch: &Scratch, output: &str) -> Recording {
    let program = Build::new(scratch, "renamed.c").flags(&["-g0"]).compile();
    let [hot, main] = [format!("rename_me={}", CONTROL_NAME[0]), "main=main\u{ffff}".to_owned()];
    scratch.run_tool("objcopy", &["--redefine-sym", &hot, "--redefine-sym", &main, "renamed"]);
    let record = Record::new(scratch).args(&["-o", output, "--tag", HOSTILE_NAME]).seconds(0.4);
    record.attach(&start(scratch, &program, &[HOSTILE_NAME]))
}

fn record_nothing(scratch: &Scratch, output: &str) {
    let recording = Record::new(scratch).args(&["-e", "alignment-faults", "-o", output]).launch(["true"]);
    assert_eq!(recording.stacks.total(), 0);
}

#[track_caller]
fn convert(scratch: &Scratch, folded: &str, arguments: &[&str]) {
    scratch.write("in.folded", folded);
    run(sampler(scratch).args(["report", "in.folded"]).args(arguments)).expect_status(0);
}

/// The frames `f0;f1;...`.
fn deep_stack(depth: usize) -> String {
    (0..depth).map(|level| format!("f{level}")).collect::<Vec<_>>().join(";")
}
