//! A recording does nothing to its target or to another recording, and leaves nothing behind.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use sampler_tests::{Build, Process, Record, Scratch, Test, read_text, run, sampler, test, wait_until};

use super::names_in;
use crate::fixtures::{assert_about, assert_split, start_source};

const UNDISTURBED: &str = "0 signals, 0 interruptions, code intact";

pub fn tests() -> Vec<Test> {
    vec![
        test!(the_target_notices_nothing),
        test!(sigkill_leaves_nothing_and_the_command_runs_on),
        test!(sigkill_while_writing_leaves_the_older_file_alone),
        test!(two_recordings_at_once_are_both_right),
    ]
}

fn the_target_notices_nothing(scratch: &Scratch) {
    let target = start_source(scratch, "faults/watchful.c", &["200"]);
    let state = || {
        let status = read_text(format!("/proc/{}/status", target.pid()));
        let fields = ["Tracer", "Threads", "Sig", "Cpus_allowed"];
        let lines = status.lines().filter(|line| fields.iter().any(|field| line.starts_with(field)));
        let lines: Vec<_> = lines.filter(|line| !line.starts_with("SigQ")).map(str::to_owned).collect();
        let [maps, limits] = ["maps", "limits"].map(|name| read_text(format!("/proc/{}/{name}", target.pid())));
        (lines, maps, limits, descriptors_of(&target, "fd").len())
    };
    let before = state();
    let recorder = Record::new(scratch).args(&["--mode", "wall"]).start_on(&target);
    target.cue();
    assert_eq!(target.stdout_line("round 1:"), UNDISTURBED);
    assert_eq!(state(), before);
    recorder.interrupt().stacks.assert_at_least("work", 50_000, |stack| stack.has_chain(&["main", "work"]));
    target.cue();
    assert_eq!(target.stdout_line("round 2:"), UNDISTURBED);

    // It would have noticed a stop.
    target.cue();
    wait_until("it waits in epoll", || read_text(format!("/proc/{}/syscall", target.pid())).starts_with("232 "));
    target.signal(Signal::SIGSTOP);
    target.signal(Signal::SIGCONT);
    assert!(target.stdout_line("round 3:").starts_with("1 signals"), "{target}");
}

fn descriptors_of(process: &Process, folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(format!("/proc/{}/{folder}", process.pid())).unwrap();
    entries.flatten().map(|entry| entry.path()).collect()
}

/// An event holds its program, so once the programs are gone the events are too.
fn sigkill_leaves_nothing_and_the_command_runs_on(scratch: &Scratch) {
    let alive = Build::new(scratch, "faults/alive.c").compile();
    Build::new(scratch, "faults/watchful.c").compile();
    let (temporary, before) = (scratch.folder("tmp"), scratch.names());
    let record = Record::new(scratch).args(&["--mode", "wall"]).env("TMPDIR", &temporary);
    let recorder = record.command(["./watchful", "50"]).start().process;
    recorder.stdout_line("ready");

    let facts: String =
        descriptors_of(&recorder, "fdinfo").iter().filter_map(|path| fs::read_to_string(path).ok()).collect();
    let kinds = ["prog_id:", "map_id:", "link_id:"];
    let ids = facts.lines().filter(|line| kinds.iter().any(|kind| line.starts_with(kind)));
    let ids: BTreeSet<_> = ids.map(|line| line.replace('\t', "")).collect();
    assert!(kinds.iter().all(|kind| ids.iter().any(|id| id.starts_with(kind))), "{ids:?}");
    let left = || run(scratch.command(&alive).args(&ids)).expect_status(0).stdout.lines().count();
    assert_eq!(left(), ids.len());

    recorder.signal(Signal::SIGKILL);
    wait_until("the kernel has freed every program, map and link", || left() == 0);
    recorder.cue();
    assert_eq!(recorder.stdout_line("round 1:"), UNDISTURBED);
    assert_eq!((scratch.names(), names_in(&temporary)), (before, vec![]));
}

/// A stand-in for Graphviz holds `sampler` in the middle of writing.
fn sigkill_while_writing_leaves_the_older_file_alone(scratch: &Scratch) {
    let (folder, tools) = (scratch.folder("out"), scratch.folder("bin"));
    let older = scratch.write("out/a.callgraph.svg", "older");
    scratch.write("in.folded", "main;work 1\n");
    // The first call is only a trial.
    scratch.write("bin/dot", "#!/bin/sh\n[ -e tried ] && : > drawing && exec /bin/sleep 100\n: > tried\n");
    scratch.run_tool("chmod", &["+x", "bin/dot"]);
    let writer = Process::spawn(sampler(scratch).args(["report", "in.folded", "-o"]).arg(&older).env("PATH", tools));
    wait_until("it draws", || scratch.join("drawing").exists());
    let mut open_files = descriptors_of(&writer, "fd").into_iter().filter_map(|link| fs::read_link(link).ok());
    assert!(open_files.any(|file| file.parent() == Some(&folder)), "no output is open: {writer}");

    writer.signal(Signal::SIGKILL);
    writer.finish().expect_status(-9);
    assert_eq!(names_in(&folder), ["a.callgraph.svg"]);
    assert_eq!(read_text(older), "older");
}

fn two_recordings_at_once_are_both_right(scratch: &Scratch) {
    let target = start_source(scratch, "split.c", &["2000", "cue"]);
    let rates = [999, 1499];
    let recorders = rates.map(|rate| Record::new(scratch).rate("--frequency", &rate.to_string()).start_on(&target));
    target.cue();
    for (recorder, rate) in recorders.into_iter().zip(rates) {
        let recording = recorder.finish();
        assert_split(&recording.stacks);
        assert_about("samples", recording.stacks.total(), 2 * rate);
        assert_eq!(recording.totals.run.health.lost, 0);
    }
}
