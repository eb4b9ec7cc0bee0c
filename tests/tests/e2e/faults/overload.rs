//! When something runs out, the health report accounts for what that cost.
//! A reader that stalls under deep stacks is in `health.rs`.

use nix::sys::signal::Signal;
use sampler_tests::{Build, Need, Process, Record, Recorder, Recording, Scratch, Test, run, test, tools};

use super::{let_catch_up, start_with_libraries};
use crate::fixtures::{assert_about, assert_chain, start_source, start_split};

pub fn tests() -> Vec<Test> {
    vec![
        test!(more_libraries_than_descriptors_cost_no_name, Need::Tool("prlimit")),
        test!(too_few_descriptors_to_start_are_named_as_the_cause, Need::Tool("prlimit")),
        test!(a_fork_storm_is_accounted_for),
        test!(a_fork_storm_behind_a_stalled_reader_is_accounted_for),
        test!(children_whose_forks_were_missed_are_expected_too, Need::Tool("taskset")),
        test!(a_fork_storm_in_a_container_is_accounted_for, Need::Tool("unshare")),
        test!(a_thread_storm_is_accounted_for),
    ]
}

fn more_libraries_than_descriptors_cost_no_name(scratch: &Scratch) {
    let limit = 80 + 4 * std::thread::available_parallelism().unwrap().get();
    let target = start_with_libraries(scratch, limit + 20, "5");
    let recorder = Record::new(scratch).under(&["prlimit", &format!("--nofile={limit}")]).start_on(&target);
    target.cue();
    target.stdout_line("done");
    let recording = recorder.interrupt();
    recording.stacks.assert_share("named and whole", 85.0..=100.0, |stack| {
        stack.root() == "_start" && stack.has_chain(&["main", "plugin_entry", "library_work"])
    });
    assert!(!recording.outcome.stderr.contains("open files"), "{}", recording.outcome);
}

fn too_few_descriptors_to_start_are_named_as_the_cause(scratch: &Scratch) {
    let target = start_split(scratch);
    let mut command = scratch.command("prlimit");
    command.arg("--nofile=16").arg(tools::sampler_binary()).args(["-d", "1", "-p", &target.pid().to_string()]);
    run(&mut command).expect_status(1).assert_message("error", &["ulimit -n"]);
}

/// Also gives the kernel's own count of CPU time in ms, each of which is a sample at the usual rate.
fn record_storm(record: Record<'_>, target: &Process, is_stalled: bool) -> (Recorder, u64) {
    let recorder = record.start_on(target);
    if is_stalled {
        recorder.process.signal(Signal::SIGSTOP);
    }
    target.cue();
    let milliseconds = target.stdout_line("used").parse().unwrap();
    recorder.process.signal(Signal::SIGCONT);
    (recorder, milliseconds)
}

#[track_caller]
fn assert_accounted_for(recording: &Recording, due: u64) {
    let health = &recording.totals.run.health;
    assert_about("taken, with the lost", health.taken, due);
    assert_eq!(recording.stacks.total(), health.taken - health.lost);
    assert_eq!(health.truncations.iter().map(|cause| cause.samples).sum::<u64>(), health.truncated);
    // Folded stacks count in mean intervals. One sample's is up to 15% off, and is rounded to 0, 1 or 2.
    let (marked, truncated) = (recording.stacks.count(|stack| stack.is_truncated()) as f64, health.truncated as f64);
    let most_apart = truncated.min(0.15 * truncated + 2.0 * truncated.sqrt());
    assert!((marked - truncated).abs() <= most_apart, "{marked} are marked, of {health:#?}");
}

#[track_caller]
fn assert_expected(recording: &Recording, due: u64) {
    assert_about("expected", recording.totals.run.health.expected.expect("an estimate"), due);
}

fn a_fork_storm_is_accounted_for(scratch: &Scratch) {
    let target = start_source(scratch, "faults/forks.c", &["3000"]);
    let (recorder, due) = record_storm(Record::new(scratch), &target, false);
    let recording = recorder.interrupt();
    assert_accounted_for(&recording, due);
    assert_expected(&recording, due);
    let children = recording.stacks.select("the children's work", |stack| stack.has("child_work"));
    assert_chain(&children, &["main", "child_work"]);
}

/// The kernel follows 16,384 processes, and only the reader frees the places of those that ended.
/// `expected` is no measure here, since the full ring loses reports of CPU time too.
fn a_fork_storm_behind_a_stalled_reader_is_accounted_for(scratch: &Scratch) {
    let target = start_source(scratch, "faults/forks.c", &["17000"]);
    let (recorder, due) = record_storm(Record::new(scratch), &target, true);
    let recording = recorder.interrupt();
    recording.outcome.assert_message("warning", &["processes were not followed"]);
    assert_accounted_for(&recording, due);
}

/// On one CPU, perf's buffer holds about half of these forks. At this rate the ring has room for all.
fn children_whose_forks_were_missed_are_expected_too(scratch: &Scratch) {
    Build::new(scratch, "faults/forks.c").compile();
    let target = Process::ready(scratch.command("taskset").args(["-c", "0", "./forks", "13000"]));
    let (recorder, milliseconds) = record_storm(Record::new(scratch).rate("--frequency", "50"), &target, true);
    // The kernel tells of a loss only with the next record that has room.
    let_catch_up(&recorder);
    scratch.run_tool("taskset", &["-c", "0", "true"]);
    let recording = recorder.interrupt();
    recording.outcome.assert_message("warning", &["changes of mappings were missed"]);
    assert_expected(&recording, milliseconds / 20);
}

#[track_caller]
fn assert_command_accounted_for(record: Record<'_>, command: &[&str]) {
    let recorder = record.command(command).spawn();
    let due = recorder.process.stdout_line("used").parse().unwrap();
    let recording = recorder.finish();
    assert_accounted_for(&recording, due);
    assert_expected(&recording, due);
}

/// A process has lost its id in the container by the time that its CPU time is final.
fn a_fork_storm_in_a_container_is_accounted_for(scratch: &Scratch) {
    Build::new(scratch, "faults/forks.c").compile();
    let record = Record::new(scratch).under(&["unshare", "--pid", "--fork", "--mount-proc"]);
    // The pause lets the kernel free the last children.
    assert_command_accounted_for(record, &["sh", "-c", "(echo; echo) | ./forks 3000; sleep 0.2"]);
}

/// The shell reaps the process, so its clock cannot be read at the end.
fn a_thread_storm_is_accounted_for(scratch: &Scratch) {
    Build::new(scratch, "faults/brief_threads.c").compile();
    assert_command_accounted_for(Record::new(scratch), &["sh", "-c", "./brief_threads; true"]);
}
