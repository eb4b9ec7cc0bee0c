//! The rule's verdicts on runs of the benchmark's three programs, which `bench/verdicts.py` describes.
//!
//! `same` and `again` are the unchanged program, in two blocks of five runs. In `slower`, from the rounds
//! of the first block, `checksum` does 40% more work, and `twice` is the whole program run twice.

use sampler_tests::{Scratch, Test, run, sampler};
use serde_json::Value;

use super::{assert_nothing_flagged, origins};
use crate::recordings::fixture;

pub fn tests() -> Vec<Test> {
    let test = |program| Test::new(format!("stored_runs_of_{program}"), [], move |scratch| judge(scratch, program));
    ["sqlite", "python", "go"].map(test).into()
}

fn judge(scratch: &Scratch, program: &str) {
    let compare = |base: &str, new: &str| {
        let sides = [base, new].map(|side| fixture(&format!("runs/{program}/{side}")));
        let outcome = run(sampler(scratch).arg("diff").args(sides).args(["--fail-above=5%", "--format=json"]));
        serde_json::from_str::<Value>(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome}"))
    };
    let single = |side, run| format!("{side}/{run}.folded.gz");
    let mut unchanged = vec![compare("same", "again")];
    unchanged.extend((1..=5).map(|run| compare(&single("same", run), &single("again", run))));
    for comparison in unchanged {
        assert_nothing_flagged(&comparison);
        assert_ne!(comparison["gate"], "failed", "{comparison}");
    }
    let found = origins(&compare("same", "slower"));
    assert!(found.first().is_some_and(|first| first.ends_with("checksum slower")), "{found:?}");
    for run in 1..=5 {
        assert_ne!(compare(&single("same", run), "twice.folded.gz")["gate"], "passed");
    }
}
