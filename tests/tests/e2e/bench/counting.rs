//! `--engine callgrind`, as an ordinary user.

use std::os::unix::fs::chown;

use sampler_tests::{Build, Need, Outcome, Scratch, Test, run, sampler, test};
use serde_json::Value;

use super::{json, names_in, stacks_of};
use crate::fixtures::{AS_NOBODY, NOBODY, sampler_under};

const ROUNDS: u64 = 2_000_000;
const INSTRUCTIONS_A_ROUND: u64 = 5;

pub fn tests() -> Vec<Test> {
    let needs = [Need::Root, Need::Tool("gcc"), Need::Tool("valgrind"), Need::Tool("setpriv")];
    vec![
        test!(a_change_of_one_percent_is_found_exactly).needing(&needs),
        test!(equal_programs_differ_in_nothing).needing(&needs),
        test!(a_missing_valgrind_is_explained),
    ]
}

fn compare(scratch: &Scratch, new_rounds: u64, new_command: &str) -> (Outcome, Value) {
    for (side, rounds) in [("old", ROUNDS), ("new", new_rounds)] {
        scratch.folder(side);
        let flag = format!("-DROUNDS={rounds}");
        Build::new(scratch, "bench/counted.c").flags(&[&flag]).output(&format!("{side}/counted")).compile();
    }
    chown(scratch.path(), Some(NOBODY), Some(NOBODY)).unwrap();
    let mut command = sampler_under(scratch, &AS_NOBODY);
    command.args(["bench", "--engine", "callgrind", "-o", "runs", "--report", "diff.json", "--fail-above", "0.2%"]);
    let outcome = run(command.args(["--base", "old/counted", "--new", new_command]));
    assert!(scratch.join("diff.json").exists(), "{outcome}");
    (outcome, json(scratch, "diff.json"))
}

fn flagged(comparison: &Value) -> Vec<&Value> {
    comparison["functions"].as_array().unwrap().iter().filter(|function| function["verdict"] != "unclear").collect()
}

fn a_change_of_one_percent_is_found_exactly(scratch: &Scratch) {
    let (outcome, comparison) = compare(scratch, ROUNDS + ROUNDS / 100, "new/counted");
    let outcome = outcome.expect_status(3);
    let [parse] = flagged(&comparison)[..] else { panic!("not one function is flagged: {outcome}") };
    assert_eq!((&parse["name"], &parse["verdict"]), (&"parse".into(), &"slower".into()));
    assert_eq!(parse["change"].as_f64(), Some((ROUNDS / 100 * INSTRUCTIONS_A_ROUND) as f64));
    assert_eq!(comparison["origins"][0]["name"], "parse", "{outcome}");
    assert_eq!(comparison["exact"], true);
    assert_eq!(names_in(scratch, "runs/base"), ["1.pb.gz"]);

    // The child is counted, and what its parent did before the fork is counted once.
    let stacks = stacks_of(scratch, "runs/base");
    for (chain, rounds) in [(&["main", "load", "parse"][..], ROUNDS), (&["main", "in_child"], 500_000)] {
        assert_eq!(stacks.count(|stack| stack.has_chain(chain)) / 100, rounds * INSTRUCTIONS_A_ROUND / 100);
    }
}

fn equal_programs_differ_in_nothing(scratch: &Scratch) {
    let busier_shell = "for word in \"a  b\" c\\ d; do :; done\nnew/counted && true";
    let (outcome, comparison) = compare(scratch, ROUNDS, busier_shell);
    let outcome = outcome.expect_status(0);
    assert!(flagged(&comparison).is_empty(), "{outcome}");
    assert_eq!(comparison["origins"], Value::Array(Vec::new()), "{outcome}");
    assert_eq!(comparison["total"]["base"], comparison["total"]["new"], "{outcome}");
}

fn a_missing_valgrind_is_explained(scratch: &Scratch) {
    let outcome =
        run(sampler(scratch).env("PATH", scratch.path()).args(["bench", "--engine", "callgrind", "--", "/bin/true"]));
    outcome.expect_status(1).assert_message("error", &["apt install valgrind"]);
}
