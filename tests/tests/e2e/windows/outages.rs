//! A server that fails costs no sample, and every profile is accounted for.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::time::Duration;

use sampler_tests::{Process, Scratch, Test, run, sampler, test};

use super::stand_in::{Answer, StandIn, status};
use super::{assert_said_once, every_second_of, names_in, spooled};
use crate::fixtures::start_split;

pub fn tests() -> Vec<Test> {
    vec![
        test!(failures_are_retried_in_order_and_after_the_pause_asked_for),
        test!(a_bounded_spool_outlives_the_run),
        test!(what_may_pass_later_is_kept),
        test!(an_invalid_profile_is_set_aside),
        test!(a_profile_that_keeps_failing_holds_up_no_other),
        test!(a_hanging_server_holds_up_neither_windows_nor_the_end),
    ]
}

fn failures_are_retried_in_order_and_after_the_pause_asked_for(scratch: &Scratch) {
    let server = StandIn::start(|number, _| match number {
        0 => Answer::With(429, "Retry-After: 2\r\n".to_owned(), "slow down".to_owned()),
        1 => Answer::HangUp,
        _ => status(200),
    });
    let target = start_split(scratch);
    let recorder = Process::spawn(&mut every_second_of(scratch, &target, &["-o", "out", "--push", &server.url]));
    recorder.stderr_line(&format!("sampler: note: {} answers again", server.url));
    drop(target);
    let (outcome, requests) = (recorder.finish().expect_status(0), server.requests());
    assert_said_once(&outcome, "warning: cannot push");
    outcome.assert_message("warning", &["429", "slow down"]);
    assert!(requests[1].arrived - requests[0].arrived >= Duration::from_secs(2), "Retry-After was ignored");
    assert!(requests[2].arrived - requests[1].arrived >= Duration::from_millis(1500), "the pause did not grow");
    assert!(requests[0].body == requests[1].body && requests[0].body == requests[2].body);
    let taken = &requests[2..];
    assert!(taken.len() >= 4 && taken.is_sorted_by_key(|request| request.push().from), "{outcome}");
    assert!(taken.windows(2).all(|pair| pair[0].body != pair[1].body) && spooled(scratch).is_empty());
    // The last window may be empty, and so not pushed.
    assert!(names_in(scratch.join("out")).len() - taken.len() <= 1 && !outcome.stderr.contains("dropped"), "{outcome}");
}

fn a_bounded_spool_outlives_the_run(scratch: &Scratch) {
    let is_up = Arc::new(AtomicBool::new(false));
    let seen_up = Arc::clone(&is_up);
    let server = StandIn::start(move |_, _| status(if seen_up.load(Ordering::Relaxed) { 200 } else { 503 }));
    let target = start_split(scratch);
    let push = |arguments: &[&str], status| {
        run(every_second_of(scratch, &target, arguments).args(["--push", &server.url])).expect_status(status)
    };
    let outcome = push(&["-d", "2.3", "--spool-size", "8K", "--tag", "run=first"], 1);
    outcome.assert_message("error", &["1 profile did not reach the server", "for want of room"]);
    outcome.assert_message("warning", &["left 2 profiles"]);
    let (oldest, before) = (server.requests()[0].body.clone(), server.requests().len());
    let waiting = spooled(scratch);
    assert!(waiting.iter().all(|file| !fs::read(file).unwrap().ends_with(&oldest)), "the oldest was kept");
    let whole = fs::read(&waiting[0]).unwrap();
    fs::write(waiting[0].with_file_name("0.push"), &whole[..whole.len() - 9]).unwrap();

    is_up.store(true, Ordering::Relaxed);
    push(&["-d", "0.2", "--tenant", "other", "--tag", "run=other"], 0);
    push(&["-d", "0.2", "--tag", "run=second"], 1).assert_message("error", &["1 profile did not", "damaged"]);
    let runs: Vec<_> = server.requests()[before..].iter().map(|request| request.push().labels["run"].clone()).collect();
    assert_eq!(runs, ["other", "first", "first", "second"]);
    assert!(spooled(scratch).is_empty());
}

fn what_may_pass_later_is_kept(scratch: &Scratch) {
    const STATUSES: [u16; 5] = [401, 403, 404, 408, 422];
    let answer = Arc::new(AtomicU16::new(0));
    let seen_answer = Arc::clone(&answer);
    let server = StandIn::start(move |_, _| status(seen_answer.load(Ordering::Relaxed)));
    let target = start_split(scratch);
    let push_with = |code| {
        answer.store(code, Ordering::Relaxed);
        run(&mut every_second_of(scratch, &target, &["-d", "0.2", "--push", &server.url])).expect_status(0)
    };
    for (code, count) in STATUSES.into_iter().zip(1..) {
        push_with(code).assert_message("warning", &["cannot push", &code.to_string()]);
        assert_eq!(spooled(scratch).len(), count, "after {code}");
    }
    assert_said_once(&push_with(200), "Pushed 6 profiles");
    assert!(spooled(scratch).is_empty());
}

fn an_invalid_profile_is_set_aside(scratch: &Scratch) {
    let server = StandIn::start(|number, _| match number {
        0 | 1 => Answer::With(422, String::new(), format!("invalid_argument: too\r\nold \x1b[2J{}", "x".repeat(9999))),
        _ => status(200),
    });
    let target = start_split(scratch);
    let outcome = run(&mut every_second_of(scratch, &target, &["-d", "2.3", "--push", &server.url])).expect_status(1);
    assert_said_once(&outcome, "422 Unprocessable Entity: invalid_argument: too old ?[2J");
    assert_said_once(&outcome, "Pushed 1 profile ");
    outcome.assert_message("error", &["2 profiles did not reach the server", "set aside"]);
    assert!(server.requests().len() == 3 && outcome.stderr.len() < 5000, "{outcome}");
    let set_aside = spooled(scratch);
    assert_eq!(set_aside.len(), 2);
    let folded = run(sampler(scratch).args(["report", "-o", "-"]).args(&set_aside)).expect_status(0).stdout;
    assert!(folded.contains("run_split"), "{folded}");
}

fn a_profile_that_keeps_failing_holds_up_no_other(scratch: &Scratch) {
    let mut first = None;
    let server = StandIn::start(move |_, request| {
        status(if *first.get_or_insert_with(|| request.body.clone()) == request.body { 429 } else { 200 })
    });
    let target = start_split(scratch);
    let outcome = run(&mut every_second_of(scratch, &target, &["-d", "2.3", "--push", &server.url])).expect_status(0);
    assert_said_once(&outcome, "Pushed 2 profiles");
    outcome.assert_message("warning", &["left 1 profile "]);
}

fn a_hanging_server_holds_up_neither_windows_nor_the_end(scratch: &Scratch) {
    let (target, server) = (start_split(scratch), StandIn::start(|_, _| Answer::Hang));
    let outcome = run(&mut every_second_of(scratch, &target, &["-d", "2.3", "-o", "out", "--push", &server.url]))
        .expect_status(0);
    // Had it waited for the request to time out, it would have said so and tried again.
    assert!(server.requests().len() == 1 && !outcome.stderr.contains("cannot push"), "{outcome}");
    outcome.assert_message("warning", &["left 3 profiles"]);
    assert_said_once(&outcome, ", 0 lost");
    assert_eq!((names_in(scratch.join("out")).len(), spooled(scratch).len()), (3, 3));
}
