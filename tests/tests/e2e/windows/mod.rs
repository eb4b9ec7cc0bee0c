//! `--every`: windows in a folder, and pushes to a stand-in for Pyroscope.

mod access;
mod cutting;
mod folder;
mod outages;
mod pushing;
mod refusals;
pub mod stand_in;

use std::fs;
use std::path::Path;
use std::process::Command;

use sampler_tests::{Outcome, Process, Scratch, Test, Totals, run, sampler};

use crate::fixtures::recording_tests;

pub fn tests() -> Vec<Test> {
    let topics =
        [access::tests(), cutting::tests(), folder::tests(), outages::tests(), pushing::tests(), refusals::tests()];
    recording_tests(topics.into_iter().flatten())
}

/// Windows of a second. The default spool is below `state`.
fn every_second(scratch: &Scratch, arguments: &[&str]) -> Command {
    let mut command = sampler(scratch);
    for name in ["SAMPLER_PUSH_TOKEN", "SAMPLER_PUSH_USER", "SAMPLER_PUSH_PASSWORD"] {
        command.env_remove(name);
    }
    command.env("XDG_STATE_HOME", scratch.join("state")).args(["-F", "999", "--every", "1s"]).args(arguments);
    command
}

fn every_second_of(scratch: &Scratch, target: &Process, arguments: &[&str]) -> Command {
    every_second(scratch, &[&["--pid", &target.pid().to_string()], arguments].concat())
}

/// Sorted, without hidden files, and none if the folder is missing.
fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let names =
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
    names.sort();
    names
}

/// The files that wait in the default spool, oldest first.
fn spooled(scratch: &Scratch) -> Vec<std::path::PathBuf> {
    let spool = scratch.join("state/sampler/spool");
    let folders = names_in(&spool).into_iter().map(|name| spool.join(name));
    folders.flat_map(|folder| names_in(&folder).into_iter().map(move |name| folder.join(name))).collect()
}

fn totals_of(scratch: &Scratch, path: &str) -> Totals {
    let outcome = run(sampler(scratch).args(["report", path, "--format", "totals.json", "-o", "-"]));
    Totals::parse(&outcome.expect_status(0).stdout)
}

#[track_caller]
fn assert_said_once(outcome: &Outcome, text: &str) {
    assert_eq!(outcome.stderr.matches(text).count(), 1, "{text:?}: {outcome}");
}
