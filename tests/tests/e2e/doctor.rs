//! `sampler doctor`.

use sampler_tests::{Need, Outcome, Process, Scratch, Test, read_text, run, sampler, test};

use crate::debug_data::build_stripped;
use crate::fixtures::{AS_NOBODY, IMPOSSIBLE_PID, WITHOUT_BTF, recording_tests, sampler_under, start, start_split};

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(a_working_host),
        test!(without_privileges, Need::Tool("setpriv")),
        test!(without_btf, Need::Tool("unshare")),
        test!(a_target_with_symbols),
        test!(a_stripped_target, Need::Tool("objcopy")),
        test!(no_such_target),
    ])
}

/// Requires a verdict of the check whose name ends in `name`, and returns that line.
#[track_caller]
fn expect_verdict<'a>(outcome: &'a Outcome, name: &str, verdicts: &[&str]) -> &'a str {
    let found = outcome.stdout.lines().find_map(|line| {
        let (verdict, rest) = line.split_once(' ')?;
        let rest = rest.trim_start();
        let first_word = rest.split([' ', ':']).next()?;
        (rest.starts_with(name) || first_word.ends_with(name)).then_some((verdict, line))
    });
    match found {
        Some((verdict, line)) if verdicts.contains(&verdict) => line,
        _ => panic!("expected {verdicts:?} for {name:?}: {outcome}"),
    }
}

fn examine(scratch: &Scratch, target: &Process) -> Outcome {
    run(sampler(scratch).args(["doctor", "--pid", &target.pid().to_string()])).expect_status(0)
}

fn a_working_host(scratch: &Scratch) {
    let outcome = run(sampler(scratch).arg("doctor")).expect_status(0);
    for name in ["kernel", "BTF", "privileges", "lockdown"] {
        expect_verdict(&outcome, name, &["ok"]);
    }
    let pmu_verdict = if Need::Pmu.is_met() { "ok" } else { "warn" };
    expect_verdict(&outcome, "PMU", &[pmu_verdict]);
    let cap = read_text("/proc/sys/kernel/perf_event_max_sample_rate");
    let line = expect_verdict(&outcome, "rate cap", &["ok", "warn"]);
    assert!(line.replace(',', "").contains(cap.trim()), "{outcome}");
}

fn without_privileges(scratch: &Scratch) {
    let outcome = run(sampler_under(scratch, &AS_NOBODY).arg("doctor")).expect_status(0);
    expect_verdict(&outcome, "backend ebpf", &["warn"]);
    expect_verdict(&outcome, "backend ptrace", &["ok"]);
    let line = expect_verdict(&outcome, "privileges", &["warn"]);
    assert!(line.contains("sudo"), "no remedy: {outcome}");
    expect_verdict(&outcome, "kernel", &["ok"]);
}

fn without_btf(scratch: &Scratch) {
    let outcome = run(sampler_under(scratch, &WITHOUT_BTF).arg("doctor")).expect_status(0);
    expect_verdict(&outcome, "BTF", &["warn"]);
    expect_verdict(&outcome, "backend ebpf", &["warn"]);
    expect_verdict(&outcome, "backend perf", &["ok"]);
    expect_verdict(&outcome, "privileges", &["ok"]);
}

fn a_target_with_symbols(scratch: &Scratch) {
    let outcome = examine(scratch, &start_split(scratch));
    let line = expect_verdict(&outcome, "split", &["ok"]);
    assert!(line.contains("unwind") || line.contains("eh_frame"), "{outcome}");
    expect_verdict(&outcome, "libc.so.6", &["ok", "warn"]);
    expect_verdict(&outcome, "python", &["ok"]);
}

fn a_stripped_target(scratch: &Scratch) {
    let program = build_stripped(scratch, "unused.debug");
    let outcome = examine(scratch, &start(scratch, &program, &[]));
    let line = expect_verdict(&outcome, "inlined", &["warn"]);
    assert!(line.contains("symbol"), "{outcome}");
}

fn no_such_target(scratch: &Scratch) {
    let pid = IMPOSSIBLE_PID;
    let outcome = run(sampler(scratch).args(["doctor", "--pid", pid])).expect_status(1);
    assert!(outcome.stdout.contains(pid) || outcome.stderr.contains(pid), "{outcome}");
}
