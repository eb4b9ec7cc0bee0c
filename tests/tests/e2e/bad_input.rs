//! Each mistake gets one clear line and its documented status, before anything is recorded.

use std::fs;

use sampler_tests::{Need, Outcome, Record, Scratch, Test, run, sampler, test};

use crate::fixtures::{
    AS_NOBODY, IMPOSSIBLE_PID, WITHOUT_BTF, recording_tests, sampler_under, start_source, start_split,
};

/// A name, the options, and what the message must mention.
const WRONG_USAGE: [(&str, &[&str], &str); 17] = [
    ("duration_in_words", &["--duration", "soon"], "soon"),
    ("duration_of_zero", &["--duration", "0"], "duration"),
    ("duration_below_zero", &["--duration=-1"], "duration"),
    ("duration_not_a_number", &["--duration", "nan"], "duration"),
    ("duration_too_large", &["--duration", "1e300"], "duration"),
    ("duration_in_an_unknown_unit", &["-d", "5kg"], "5kg"),
    ("interval_in_words", &["--interval", "often"], "often"),
    ("interval_of_zero", &["--interval", "0"], "interval"),
    ("interval_too_large", &["--interval", "1e300"], "interval"),
    ("frequency_of_zero", &["--frequency", "0"], "frequency"),
    ("interval_and_frequency", &["-i", "1ms", "-F", "99"], "frequency"),
    ("depth_above_the_ceiling", &["--max-depth", "2049"], "2048"),
    ("depth_of_zero", &["--max-depth", "0"], "max-depth"),
    ("unknown_option", &["--colour-of-money"], "--colour-of-money"),
    ("unknown_ending", &["-o", "out.xyz"], "out.xyz"),
    ("broken_pattern", &["--focus", "(open"], "focus"),
    ("format_for_two_outputs", &["--format", "csv", "-o", "a", "-o", "b"], "--format"),
];

pub fn tests() -> Vec<Test> {
    let mut tests: Vec<_> = WRONG_USAGE
        .map(|(name, options, fact)| {
            Test::new(name, [], move |scratch| {
                assert_refused_at_once(scratch, options, 2, fact);
            })
        })
        .into();
    tests.push(test!(no_target));
    tests.extend(recording_tests([
        test!(no_such_pid),
        test!(a_thread_id_stands_for_its_process),
        test!(no_privilege, Need::Tool("setpriv")),
        test!(a_kernel_without_btf, Need::Tool("unshare")),
        test!(no_such_cgroup),
        test!(output_in_a_missing_folder),
        test!(output_is_a_folder),
        test!(a_target_that_used_no_cpu),
    ]));
    tests
}

#[track_caller]
fn assert_one_error(outcome: Outcome, status: i32, fact: &str) {
    let outcome = outcome.expect_status(status);
    outcome.assert_message("error", &[fact]);
    let other_than_notes = outcome.stderr.lines().count() - outcome.messages("note").len();
    assert!(other_than_notes == 1, "more than one line: {outcome}");
    assert!(outcome.stdout.is_empty(), "{outcome}");
}

/// The COMMAND would leave a file, so an unchanged folder shows that it never started.
#[track_caller]
fn assert_refused_at_once(scratch: &Scratch, options: &[&str], status: i32, fact: &str) {
    let names_before = scratch.names();
    let outcome = run(sampler(scratch).args(options).args(["--", "touch", "started"]));
    assert_one_error(outcome, status, fact);
    assert_eq!(scratch.names(), names_before);
}

fn no_target(scratch: &Scratch) {
    assert_one_error(run(sampler(scratch).args(["-d", "1"])), 2, "--pid");
}

fn no_such_pid(scratch: &Scratch) {
    let outcome = run(sampler(scratch).args(["--pid", IMPOSSIBLE_PID, "-o", "out.folded"]));
    assert_one_error(outcome, 1, IMPOSSIBLE_PID);
    assert_eq!(scratch.names(), [""; 0]);
}

fn a_thread_id_stands_for_its_process(scratch: &Scratch) {
    let target = start_source(scratch, "views.c", &[]);
    let pid = target.pid().to_string();
    let tid = fs::read_dir(format!("/proc/{pid}/task"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .find(|tid| *tid != pid)
        .expect("a second thread");
    let record = Record::new(scratch).args(&["--pid", &tid]).seconds(1.0);
    let recording = record.start().finish();
    recording.outcome.assert_message("note", &[&tid, &pid]);
    for work in ["left_branch", "right_branch"] {
        recording.stacks.assert_at_least(work, 20, |s| s.has(work));
    }
}

fn no_privilege(scratch: &Scratch) {
    let target = start_split(scratch);
    let mut command = sampler_under(scratch, &AS_NOBODY);
    command.args(["-d", "1", "--pid", &target.pid().to_string()]);
    assert_one_error(run(&mut command), 1, "sudo");
}

fn a_kernel_without_btf(scratch: &Scratch) {
    let mut command = sampler_under(scratch, &WITHOUT_BTF);
    assert_one_error(run(command.args(["--backend", "ebpf", "--", "true"])), 1, "BTF");
}

fn no_such_cgroup(scratch: &Scratch) {
    let outcome = run(sampler(scratch).args(["--cgroup", "/no/such/cgroup", "-d", "1"]));
    assert_one_error(outcome, 1, "/no/such/cgroup");
}

fn output_in_a_missing_folder(scratch: &Scratch) {
    let options = ["-o", "fine.csv", "-o", "missing/out.folded"];
    assert_refused_at_once(scratch, &options, 1, "missing/out.folded");
}

fn output_is_a_folder(scratch: &Scratch) {
    scratch.folder("taken.folded");
    assert_refused_at_once(scratch, &["-o", "taken.folded"], 1, "taken.folded");
}

fn a_target_that_used_no_cpu(scratch: &Scratch) {
    let target = start_source(scratch, "split.c", &["1", "cued"]);
    let recording = Record::new(scratch).seconds(0.5).attach(&target);
    assert_eq!(recording.stacks.total(), 0, "{}", recording.stacks);
    assert_eq!(recording.totals.run.total, 0);
    assert_eq!(recording.totals.names(), [""; 0]);
    let outcome = &recording.outcome;
    let messages = [outcome.messages("note"), outcome.messages("warning")].concat();
    let says_why = messages.iter().any(|message| message.contains("no CPU"));
    assert!(says_why, "{outcome}");
}
