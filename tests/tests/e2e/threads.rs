//! Every thread of a target is sampled, however many there are and however briefly they live.

use std::collections::HashSet;

use sampler_tests::{Record, Scratch, Stacks, Test, test};

use crate::fixtures::{around, assert_about, recording_tests, start_source};

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(from_before_the_attach),
        test!(living_one_millisecond),
        test!(two_thousand),
        test!(after_the_main_thread_has_exited),
    ])
}

fn record(scratch: &Scratch, mode: &str, frequency: &str) -> Stacks {
    let target = start_source(scratch, "processes/threads.c", &[mode]);
    let record = Record::new(scratch).rate("--frequency", frequency);
    record.args(&["--threads"]).attach_and_cue(&target).stacks
}

/// A thread's root is `clone` or `clone3`, which has a name only with libc's debug files.
#[track_caller]
fn assert_whole_thread_stacks(stacks: &Stacks, work: &str) {
    stacks.assert_nearly_all("complete", |stack| !stack.is_truncated());
    let working = stacks.select(work, |stack| stack.has(work));
    working.assert_nearly_all("called by libc's thread start", |stack| {
        let position = stack.frames.iter().position(|frame| frame == work);
        position >= Some(2) && !stack.has("main") && !stack.is_truncated()
    });
}

fn from_before_the_attach(scratch: &Scratch) {
    let stacks = record(scratch, "few", "999");
    assert_whole_thread_stacks(&stacks, "early_work");
    for number in 0..4 {
        let name = format!("early-{number}-th");
        stacks.assert_share(&name, around(25.0, 7.0), |stack| stack.root() == name);
    }
}

/// Each thread lives for less than a period, so a counter that belonged to it would never fire.
fn living_one_millisecond(scratch: &Scratch) {
    let stacks = record(scratch, "brief", "499");
    assert_whole_thread_stacks(&stacks, "late_work");
    // 600 threads of a little over 1 ms make at least 300 periods.
    stacks.assert_at_least("late_work", 225, |stack| stack.has("late_work"));
}

fn two_thousand(scratch: &Scratch) {
    let stacks = record(scratch, "many", "2999");
    assert_whole_thread_stacks(&stacks, "early_work");
    let seen: HashSet<_> = stacks.iter().map(|stack| stack.root()).collect();
    assert_about("threads seen", seen.len() as u64, 2000);
}

/// `/proc/PID/maps` and `/proc/PID/exe` are empty once the main thread is a zombie.
fn after_the_main_thread_has_exited(scratch: &Scratch) {
    let target = start_source(scratch, "processes/threads.c", &["orphaned"]);
    let recording = Record::new(scratch).attach(&target);
    assert_whole_thread_stacks(&recording.stacks, "orphan_work");
}
