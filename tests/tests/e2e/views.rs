//! The view options, on a program with one thread in user space and one in the kernel.

use sampler_tests::{Record, Recording, Scratch, Stacks, Test, read_text, target_source, test};

use crate::fixtures::{recording_tests, start_source};
use crate::formats::csv_rows;

const LEFT: [&str; 3] = ["left_branch", "relay", "left_leaf"];

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(by_default),
        test!(threads),
        test!(lines),
        test!(no_kernel),
        test!(focus),
        test!(ignore),
        test!(hide),
        test!(include_files),
        test!(exclude_files),
        test!(sort_by_total),
        test!(top),
    ])
}

fn record(scratch: &Scratch, options: &[&str]) -> Recording {
    let target = start_source(scratch, "views.c", &[]);
    let record = Record::new(scratch).args(options).seconds(0.6);
    record.attach(&target)
}

/// The samples of the thread that stays in user space.
#[track_caller]
fn left_side(stacks: &Stacks) -> Stacks {
    stacks.select("the left side", |stack| stack.mentions("left_leaf"))
}

#[track_caller]
fn right_side(stacks: &Stacks) -> Stacks {
    stacks.select("the right side", |stack| stack.has("right_branch"))
}

/// The control for all the others.
fn by_default(scratch: &Scratch) {
    let Recording { stacks, totals, .. } = record(scratch, &[]);
    left_side(&stacks).assert_all("whole", |stack| stack.has_chain(&LEFT) && !stack.has("lefty"));
    right_side(&stacks).assert_share("in the kernel", 80.0..=100.0, |s| s.is_in_kernel());
    let by_self = totals.functions.iter().rev().is_sorted_by_key(|row| row.own);
    assert!(by_self, "{:#?}", totals.functions);
}

fn threads(scratch: &Scratch) {
    let stacks = record(scratch, &["--threads"]).stacks;
    stacks.assert_all("one process", |stack| stack.process == "views");
    left_side(&stacks).assert_all("its own name", |stack| stack.root() == "lefty");
    right_side(&stacks).assert_all("the main thread's", |stack| stack.root() == "views");
}

/// A caller's line is that of the call, not of the instruction after it.
fn lines(scratch: &Scratch) {
    let source = read_text(target_source("views.c"));
    let stacks = left_side(&record(scratch, &["--lines"]).stacks);
    for (function, code) in [("left_leaf", "BURN("), ("left_branch", "relay(left_leaf)")] {
        let line = 1 + source.lines().position(|line| line.contains(code)).unwrap();
        let place = format!("views.c:{line})");
        stacks.assert_nearly_all(&format!("{function} ({place}"), |stack| {
            let mut frames = stack.frames.iter();
            frames.any(|frame| frame.starts_with(function) && frame.ends_with(&place))
        });
    }
}

/// The kernel's frames go, but its time stays with the function that called it.
fn no_kernel(scratch: &Scratch) {
    let Recording { stacks, totals, .. } = record(scratch, &["--no-kernel"]);
    stacks.assert_none("kernel frames", |stack| stack.mentions("_[k]"));
    right_side(&stacks).assert_nearly_all("ending in libc", |stack| stack.leaf().contains("read"));
    assert_eq!(stacks.total(), totals.run.health.taken);
}

fn focus(scratch: &Scratch) {
    let stacks = record(scratch, &["--focus", "^rel.y$"]).stacks;
    stacks.assert_all("through relay", |stack| stack.has_chain(&LEFT[..2]));
}

fn ignore(scratch: &Scratch) {
    let stacks = record(scratch, &["--ignore", "^left_(branch|twig)$"]).stacks;
    stacks.assert_none("the ignored side", |stack| stack.mentions("left_"));
    stacks.assert_nearly_all("the other side", |stack| stack.has("main"));
}

#[track_caller]
fn assert_only_relay_is_gone(stacks: &Stacks) {
    left_side(stacks).assert_all("closed up", |s| s.has_chain(&["left_branch", "left_leaf"]));
    right_side(stacks).assert_all("untouched", |s| s.has_chain(&["main", "right_branch"]));
}

fn hide(scratch: &Scratch) {
    assert_only_relay_is_gone(&record(scratch, &["--hide", "^rel.y$"]).stacks);
}

fn include_files(scratch: &Scratch) {
    let stacks = record(scratch, &["--include-files", "*/views.c"]).stacks;
    assert_only_relay_is_gone(&stacks);
    stacks.assert_none("libc's frames", |stack| stack.has("__libc_start_main"));
}

fn exclude_files(scratch: &Scratch) {
    let stacks = record(scratch, &["--exclude-files", "*_relay.h"]).stacks;
    assert_only_relay_is_gone(&stacks);
    right_side(&stacks).assert_all("libc's frames", |stack| stack.has("__libc_start_main"));
}

fn sort_by_total(scratch: &Scratch) {
    let rows = record(scratch, &["--sort", "total"]).totals.functions;
    assert!(rows.iter().rev().is_sorted_by_key(|row| row.total), "{rows:#?}");
    assert!(!rows.iter().rev().is_sorted_by_key(|row| row.own), "{rows:#?}");
}

/// It shortens the tables and leaves the stacks alone.
fn top(scratch: &Scratch) {
    let stacks = record(scratch, &["--top", "2", "-o", "out.csv"]).stacks;
    let rows = csv_rows(&read_text(scratch.join("out.csv")));
    assert_eq!(rows.len(), 2, "{rows:#?}");
    assert!(rows.iter().any(|row| &row[0] == "left_leaf"), "{rows:#?}");
    left_side(&stacks).assert_all("whole", |stack| stack.has_chain(&LEFT));
}
