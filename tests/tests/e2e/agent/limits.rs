//! Each stated limit gives a refusal to one user, and none to the next.

use sampler_tests::{Process, Scratch, Test, test, wait_until};

use super::{User, assert_refused, start_agent};

pub fn tests() -> Vec<Test> {
    vec![test!(runs_at_once), test!(starts_a_minute), test!(orders), test!(kept_results), test!(connections)]
}

fn runs_at_once(scratch: &Scratch) {
    let _agent = start_agent(scratch, &["--max-runs", "2", "--max-total-runs", "3"]);
    let (user, other) = (User::first(scratch), User::second(scratch));
    let (own, others) = (user.start_idle(), other.start_idle());
    let ids = [user.start_run(&own, &[]), user.start_run(&own, &[])];
    user.try_start_run(&own, &[]).expect_status(1).assert_message("error", &["2 runs at once for each user"]);
    other.start_run(&others, &[]);
    other.try_start_run(&others, &[]).expect_status(1).assert_message("error", &["limit of 3 runs at once"]);
    user.sampler(&["runs", "stop", &ids[0]]).expect_status(0);
    user.fetch(&ids[0]);
    user.start_run(&own, &[]);
}

fn starts_a_minute(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &["--max-starts", "2"]), User::first(scratch));
    let replies = user.replies("for _ in range(3): show(Caller().ask('start'))");
    assert_refused(&replies[1], "malformed", "pids");
    assert_refused(&replies[2], "limit", "2 starts a minute");
    User::second(scratch).assert_served();
}

fn orders(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_idle();
    for (fields, code, cause) in [
        ("frequency=5001", "limit", "5000 times a second"),
        ("events=['cpu-clock/period=100000/']", "limit", "5000 times a second"),
        ("events=['page-faults'], frequency=9000", "limit", "5000 times a second"),
        ("max_duration=86401", "limit", "86400 s"),
        ("max_duration=1e300", "limit", "86400 s"),
        ("tags=['x' * 66000]", "limit", "64 KiB"),
        ("max_duration=-1", "malformed", "max_duration"),
        ("frequency=0", "malformed", "frequency"),
        ("max_depth=0", "malformed", "max_depth"),
        ("events=['nonsense']", "malformed", "nonsense"),
    ] {
        assert_refused(&user.ask(&format!("'start', pids=[{}], {fields}", target.pid())), code, cause);
    }
    assert_refused(&user.ask(&format!("'start', pids=[{}] * 65", target.pid())), "limit", "64 pids");
    assert!(user.runs().is_empty());
    user.start_run(&target, &["-F", "5000"]);
}

fn kept_results(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &["--max-results", "1", "--keep-for", "0.3"]), User::first(scratch));
    let target = user.start_idle();
    let first = user.start_run(&target, &["-d", "0.1"]);
    let is_kept = || user.ask(&format!("'cut', run={first}"))["error"]["code"] == "ended";
    wait_until("it has ended", is_kept);
    user.try_start_run(&target, &[]).expect_status(1).assert_message("error", &["1 results", "fetch or forget"]);
    // The result waits for its target, for however long another user's run takes.
    User::second(scratch).assert_served();
    user.fetch(&first);
    let second = user.start_run(&target, &["-d", "0.1"]);
    assert_eq!(user.runs().iter().map(|run| run["id"].to_string()).collect::<Vec<_>>(), [second]);
    drop(target);
    wait_until("the result is dropped", || user.runs().is_empty());
}

fn connections(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let holder =
        Process::ready(&mut user.script("held = [Caller() for _ in range(64)]; print('ready', flush=True); input()"));
    user.sampler(&["runs"]).expect_status(1).assert_message("error", &["64 connections"]);
    User::second(scratch).assert_served();
    drop(holder);
    wait_until("there is room again", || user.sampler(&["runs"]).status == 0);
}
