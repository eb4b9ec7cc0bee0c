//! Commands that fail, linger or are interrupted.

use std::fs;

use nix::sys::signal::Signal;
use sampler_tests::{Need, Process, Scratch, Test, read_text, sampler, test, wait_until};

use super::{bench, names_in, stacks_of};

pub fn tests() -> Vec<Test> {
    vec![
        test!(a_failure_shows_its_last_output_and_keeps_earlier_runs, Need::Root),
        test!(ctrl_c_leaves_whole_runs_and_no_process, Need::Root),
        test!(what_a_run_leaves_behind_is_ended, Need::Root),
    ]
}

#[track_caller]
fn assert_ended(scratch: &Scratch, pid_file: &str) {
    let pid = read_text(scratch.join(pid_file));
    let status = fs::read_to_string(format!("/proc/{}/status", pid.trim()));
    assert!(status.as_ref().map_or(true, |status| status.contains("State:\tZ")), "{status:?}");
}

fn a_failure_shows_its_last_output_and_keeps_earlier_runs(scratch: &Scratch) {
    let script = "seq 300000; if [ -e once ]; then echo broken >&2; exit 3; fi; touch once";
    let outcome = bench(scratch, &["--warmup", "0", "-o", "runs", "--", "sh", "-c", script]).expect_status(1);
    outcome.assert_message("error", &["run 2 of 5", "status: 3"]);
    outcome.assert_message("note", &["1 whole run", "runs"]);
    assert_eq!(outcome.stderr.matches("299999\n300000\n").count(), 1, "{outcome}");
    assert!(outcome.stderr.contains("300000\nbroken\n") && outcome.stderr.len() < 20_000, "{outcome}");
    assert_eq!(names_in(scratch, "runs"), ["1.pb.gz"]);
    stacks_of(scratch, "runs");
}

fn ctrl_c_leaves_whole_runs_and_no_process(scratch: &Scratch) {
    // It ignores SIGTERM, and `timeout` puts it in another process group.
    scratch.write("stubborn", "trap '' TERM INT; echo $$ >pid.new; mv pid.new pid; exec sleep 100");
    let script = "if [ -e once ]; then timeout 100 sh stubborn; fi; touch once";
    let process =
        Process::spawn(sampler(scratch).args(["bench", "--warmup", "0", "-o", "runs", "--", "sh", "-c", script]));
    wait_until("the second run has started", || scratch.join("pid").exists());
    process.signal_group(Signal::SIGINT);
    process.finish().expect_status(130).assert_message("error", &["interrupted", "run 2 of 5"]);
    assert_eq!(names_in(scratch, "runs"), ["1.pb.gz"]);
    assert_ended(scratch, "pid");
}

fn what_a_run_leaves_behind_is_ended(scratch: &Scratch) {
    let arguments = ["--warmup", "0", "--runs", "1", "--", "sh", "-c", "sleep 100 & echo $! >pid"];
    bench(scratch, &arguments).expect_status(0).assert_message("warning", &["left processes running"]);
    assert_ended(scratch, "pid");
}
