//! `--fail-above` never passes a plain slowdown, and never fails what only got faster.

use sampler_tests::{Outcome, Scratch, Test, read_text, run, sampler, test};
use serde_json::Value;

use super::{diff, origins, rows, steady};

pub fn tests() -> Vec<Test> {
    vec![
        test!(the_gate_has_three_outcomes),
        test!(agreeing_runs_show_a_change_to_everything),
        test!(one_of_two_functions_tripled),
        test!(a_change_to_most_functions_is_not_the_machines),
        test!(a_change_to_everything_never_passes),
        test!(small_functions_that_moved_too_are_no_evidence_of_drift),
        test!(what_only_got_faster_passes),
        test!(a_filter_leaves_the_drift_alone_and_is_named),
    ]
}

/// Also requires what holds of every comparison.
#[track_caller]
fn gated(scratch: &Scratch, sides: [&str; 2], options: &[&str]) -> (Outcome, Value) {
    let files = [scratch.write("base.folded", sides[0]), scratch.write("new.folded", sides[1])];
    let outcome =
        run(sampler(scratch).arg("diff").args(files).args(["--fail-above=5%", "-o", "out.json"]).args(options));
    let comparison: Value = serde_json::from_str(&read_text(scratch.join("out.json"))).unwrap();
    for row in rows(&comparison) {
        for (cost, prefix) in [("self", ""), ("total", "total_")] {
            let [base, new] = ["base", "new"].map(|side| row[format!("{side}_{cost}")].as_f64().unwrap());
            assert!(row[format!("{prefix}interval")][0].as_f64().unwrap() >= -base, "below -100%: {row}");
            assert!(new > base || row[format!("{prefix}verdict")] != "slower", "no costlier: {row}");
        }
    }
    (outcome, comparison)
}

/// Twelve functions, of which the last `changed` cost `factor` times their usual.
fn twelve(changed: u32, factor: f64) -> String {
    let cost = |index| f64::from(2000 + 100 * index) * if index + changed >= 12 { factor } else { 1.0 };
    (0..12).map(|index| format!("main;step{index} {:.0}\n", cost(index))).collect()
}

fn the_gate_has_three_outcomes(scratch: &Scratch) {
    let gate = |new: &str, limit| diff(scratch, "main;parse 2000\n", new, &["--fail-above", limit]);
    assert!(gate("main;parse 4000\n", "5%").expect_status(3).stdout.contains("Gate failed"));
    assert!(gate("main;parse 4000\n", "50").expect_status(0).stdout.contains("Gate passed"));
    assert!(gate(&(steady(0.2) + "main;parse 2400\n"), "5%").expect_status(4).stdout.contains("Gate inconclusive"));
}

fn agreeing_runs_show_a_change_to_everything(scratch: &Scratch) {
    let mut command = sampler(scratch);
    command.args(["diff", "--fail-above", "5%"]);
    for (side, factors) in [("base", [1.0, 1.01, 0.99]), ("new", [1.2, 1.21, 1.19])] {
        command.arg(format!("--{side}"));
        for (run, factor) in factors.into_iter().enumerate() {
            command.arg(scratch.write(format!("{side}{run}.folded"), steady(factor)));
        }
    }
    assert!(run(&mut command).expect_status(3).stdout.starts_with("Slower overall: +20.0%"));
}

fn one_of_two_functions_tripled(scratch: &Scratch) {
    let (outcome, comparison) =
        gated(scratch, ["main;parse 447\nmain;render 406\n", "main;parse 1406\nmain;render 414\n"], &[]);
    outcome.expect_status(3);
    assert_eq!(origins(&comparison), ["parse slower"]);
}

fn a_change_to_most_functions_is_not_the_machines(scratch: &Scratch) {
    let (outcome, comparison) = gated(scratch, [&twelve(0, 1.0), &twelve(8, 2.0)], &[]);
    outcome.expect_status(3);
    assert_eq!(origins(&comparison), Vec::from_iter((4..12).rev().map(|index| format!("step{index} slower"))));
}

fn a_change_to_everything_never_passes(scratch: &Scratch) {
    for (factor, status) in [(1.06, 4), (1.4, 4), (2.0, 3), (3.0, 3), (10.0, 3)] {
        gated(scratch, [&twelve(0, 1.0), &twelve(12, factor)], &[]).0.expect_status(status);
    }
}

fn small_functions_that_moved_too_are_no_evidence_of_drift(scratch: &Scratch) {
    let side = |costs: [u32; 8]| {
        costs.iter().enumerate().map(|(index, cost)| format!("main;encode;part{index} {cost}\n")).collect::<String>()
    };
    let sides = [side([90, 60, 40, 30, 25, 20, 15, 12]), side([290, 190, 115, 66, 58, 47, 40, 30])];
    let (outcome, comparison) = gated(scratch, [&sides[0], &sides[1]], &[]);
    assert!(comparison["drift"] == 1.0 && comparison["gate"] == "failed", "{outcome}");
}

fn what_only_got_faster_passes(scratch: &Scratch) {
    let (outcome, comparison) = gated(scratch, [&twelve(0, 1.0), &twelve(8, 0.1)], &[]);
    assert!(outcome.expect_status(0).stdout.starts_with("Faster overall: -64.7%"));
    assert_eq!(origins(&comparison), Vec::from_iter((4..12).rev().map(|index| format!("step{index} faster"))));
}

fn a_filter_leaves_the_drift_alone_and_is_named(scratch: &Scratch) {
    let side = |factor: u32| {
        let parts = ["encode", "float_repr", "join"].map(|part| format!("main;log_metrics;{part} {}\n", 200 * factor));
        twelve(0, 1.0) + &parts.concat()
    };
    let files = ["out.md", "out.txt", "out.folded", "out.svg"];
    let options: Vec<_> = files.iter().flat_map(|file| ["-o", file]).chain(["--focus", "metrics"]).collect();
    let (outcome, comparison) = gated(scratch, [&side(1), &side(6)], &options);
    assert!(outcome.expect_status(3).stdout.contains("--focus 'metrics'"));
    assert_eq!(origins(&comparison), ["log_metrics slower"]);
    assert!((comparison["drift"].as_f64().unwrap() - 1.0).abs() < 0.01, "{comparison}");
    for file in files.into_iter().chain(["out.json"]) {
        assert!(read_text(scratch.join(file)).replace("&apos;", "'").contains("--focus 'metrics'"), "{file}");
    }
}
