//! `bench --fail-above`: elapsed time counts, and runs are added until the gate can decide.

use sampler_tests::{Scratch, Test, test};

use super::{bench, json, names_in, stacks_of};
use crate::fixtures::{build_split, recording_tests};

const SLEEPER: &str = "import sys, time
def work(): return sum(n * n for n in range(300_000))
def fetch(): time.sleep(float(sys.argv[1]))
work(); fetch()";

pub fn tests() -> Vec<Test> {
    recording_tests([
        Test::new("a_longer_wait_fails_and_is_named", [], |scratch| longer_wait(scratch, "cpu")),
        Test::new("a_longer_wait_counts_once_in_wall_mode", [], |scratch| longer_wait(scratch, "wall")),
        test!(runs_are_added_until_the_gate_can_decide),
    ])
}

fn longer_wait(scratch: &Scratch, mode: &str) {
    scratch.write("sleeper.py", SLEEPER);
    // With a second command, the shell stays and waits for the first.
    let [base, new] = ["0", "0.5"].map(|seconds| format!("/usr/bin/python3 sleeper.py {seconds}; true"));
    let options = ["--mode", mode, "--runs", "3", "--fail-above", "5%", "-o", "runs", "--report", "diff.json"];
    let outcome = bench(scratch, &[&options[..], &["--base", &base, "--new", &new]].concat()).expect_status(3);
    let comparison = json(scratch, "diff.json");
    let findings = &comparison[if mode == "cpu" { "waits" } else { "origins" }];
    let [finding] = &findings.as_array().unwrap()[..] else { panic!("{outcome}") };
    assert!(finding["name"] == "fetch" && outcome.stdout.contains("fetch (sleeper.py): "), "{outcome}");
    for change in [&comparison["elapsed"]].into_iter().chain((mode == "wall").then(|| &comparison["total"])) {
        let added = change["new"].as_f64().unwrap() - change["base"].as_f64().unwrap();
        assert!((0.4..0.7).contains(&added), "{outcome}");
    }
    stacks_of(scratch, "runs/new").assert_none("in the shell", |stack| stack.process == "sh");
}

fn runs_are_added_until_the_gate_can_decide(scratch: &Scratch) {
    build_split(scratch);
    let runs_made = |folder: &str, new: &str, budget: &[&str], status| {
        let options = ["--runs", "1", "--warmup", "0", "--fail-above", "5%", "-o", folder, "--base", "./split 200"];
        bench(scratch, &[&options[..], budget, &["--new", new]].concat()).expect_status(status);
        names_in(scratch, &format!("{folder}/new")).len()
    };
    // One run a side cannot tell this change from a slower machine.
    assert!((3..30).contains(&runs_made("decided", "./split 270", &[], 3)));
    assert_eq!(runs_made("few", "./split 270", &["--max-runs", "2"], 4), 2);
    assert_eq!(runs_made("brief", "./split 270", &["--max-time", "1ms"], 4), 1);
    assert_eq!(runs_made("plain", "./split 900", &[], 3), 1);
}
