//! The account of every sample: what was expected, taken, cut short, lost or left unnamed.

use nix::sys::signal::Signal;
use sampler_tests::{Build, Need, Process, Record, Scratch, Test, read_text, test, tools};

use crate::debug_data::build_stripped;
use crate::fixtures::{assert_about, build_split, build_with_library, recording_tests, start};

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(a_clean_run),
        Test::new("an_unwalkable_stack_of_garbage", [], |scratch| {
            unwalkable(scratch, "0x123456789");
        }),
        // Zero in rbp or as a return address is how some real roots look.
        Test::new("an_unwalkable_stack_of_zeros", [], |scratch| {
            unwalkable(scratch, "0");
        }),
        test!(missing_symbols_are_explained, Need::Tool("objcopy")),
        test!(samples_that_overflow_the_buffer_are_counted),
    ])
}

#[track_caller]
fn assert_heads_a_troubleshooting_section(message: &str) {
    let page = read_text(tools::checkout().join("docs/troubleshooting.md"));
    let mut headings = page.lines().filter(|line| line.starts_with('#'));
    assert!(
        headings.any(|heading| heading.contains(message)),
        "no heading of docs/troubleshooting.md holds {message:?}"
    );
}

fn a_clean_run(scratch: &Scratch) {
    build_split(scratch);
    let recording = Record::new(scratch).launch(["./split", "1000"]);
    let run = &recording.totals.run;
    let health = &run.health;
    assert_about("expected", health.expected.expect("an estimate"), 999);
    assert_about("taken", health.taken, 999);
    assert_eq!((health.lost, health.throttled), (0, 0), "{health:#?}");
    assert_eq!(health.warnings, [""; 0]);
    assert_eq!((run.complete, run.truncated, run.lost), (health.complete, health.truncated, health.lost));
    assert_eq!(run.total, recording.stacks.total());
    assert_eq!(run.complete, recording.stacks.count(|s| !s.is_truncated()));

    let outcome = &recording.outcome;
    for fact in ["expected", "complete", "truncated", "lost", "three_tenths"] {
        assert!(outcome.stderr.contains(fact), "no {fact:?}: {outcome}");
    }
}

fn unwalkable(scratch: &Scratch, filler: &str) {
    let program = build_with_library(scratch, "frames/unwalkable.c", "frames/dead_end.c");
    let recording = Record::new(scratch).attach(&start(scratch, &program, &[filler]));
    let stacks = &recording.stacks;
    stacks.assert_nearly_all("marked, with no invented parent", |stack| {
        stack.user_frames() == ["[truncated]", "dead_end"]
    });

    let health = &recording.totals.run.health;
    assert_eq!(health.truncated, stacks.count(|stack| stack.is_truncated()));
    let explained: u64 = health.truncations.iter().map(|entry| entry.samples).sum();
    assert_eq!(explained, health.truncated, "{health:#?}");
    let main_cause = health.truncations.iter().max_by_key(|entry| entry.samples);
    let main_cause = main_cause.expect("a reason for the truncation");
    let module = main_cause.module.as_deref().unwrap_or_default();
    assert!(module.ends_with("libdead_end.so"), "{main_cause:#?}");
    assert_explained(&recording.outcome.stderr, &main_cause.reason, &main_cause.remedy);
    assert!(recording.outcome.stderr.contains("libdead_end.so"));
}

fn missing_symbols_are_explained(scratch: &Scratch) {
    let program = build_stripped(scratch, "unused.debug");
    let recording = Record::new(scratch).attach(&start(scratch, &program, &[]));
    let unnamed = &recording.totals.run.health.unnamed;
    let entry = unnamed.iter().find(|entry| entry.module.ends_with("inlined"));
    let entry = entry.unwrap_or_else(|| panic!("the program is not among {unnamed:#?}"));
    assert_eq!(entry.samples, recording.stacks.count(|s| s.mentions("[inlined+")));
    assert_explained(&recording.outcome.stderr, &entry.reason, &entry.remedy);
}

#[track_caller]
pub fn assert_explained(stderr: &str, reason: &str, remedy: &str) {
    for text in [reason, remedy] {
        assert!(!text.is_empty() && stderr.contains(text), "no {text:?} in {stderr}");
    }
    assert_heads_a_troubleshooting_section(reason);
}

/// While `sampler` is stopped, a new process makes hundreds of megabytes of deep stacks.
fn samples_that_overflow_the_buffer_are_counted(scratch: &Scratch) {
    Build::new(scratch, "frames/deep.c").compile();
    let script = "echo ready; read cue; ./deep 1900 2000; echo done; read cue";
    let target = Process::ready(scratch.command("sh").args(["-c", script]));
    let record = Record::new(scratch).rate("--frequency", "4999");
    let recorder = record.args(&["--max-depth", "2048"]).start_on(&target);
    recorder.process.signal(Signal::SIGSTOP);
    target.cue();
    target.stdout_line("done");
    recorder.process.signal(Signal::SIGCONT);

    let recording = recorder.interrupt();
    let health = &recording.totals.run.health;
    assert!(health.lost > 0, "{health:#?}");
    assert_about("taken, with the lost", health.taken, 2 * 4999);
    assert_eq!(recording.stacks.total(), health.taken - health.lost);
    recording.outcome.assert_message("warning", &["lost"]);
}
