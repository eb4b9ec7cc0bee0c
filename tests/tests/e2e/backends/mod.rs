//! The backends that need no privilege: perf and ptrace.

mod choice;
mod commands;
mod harm;

use std::path::PathBuf;

use sampler_tests::{Build, Need, Outcome, Scratch, Stacks, Test, Totals, read_text, run, text_of};

use crate::agent::User;
use crate::fixtures::recording_tests;
use crate::{depth, fairness, frames, jit, languages, mappings, processes, python, split, tasks, threads};

const PYTHON: &str = "/usr/bin/python3";
const PERF_EVENTS: Need = Need::Other("perf_event_paranoid of 2 or less", || {
    read_text("/proc/sys/kernel/perf_event_paranoid").trim().parse::<i32>().unwrap() <= 2
});

/// Tests of other topics that each backend must pass too. A name that ends in `*` stands for all that start so.
const FOR_BOTH: [&str; 20] = [
    "launched",
    "two_pids",
    "a_busy_bystander_does_not_appear",
    "realigned_with_alloca",
    "signal_handler",
    "vdso",
    "assembly_without_unwind_data",
    "nine_hundred_frames",
    "a_low_limit_keeps_the_innermost_frames",
    "from_before_the_attach",
    "after_the_main_thread_has_exited",
    "exec_chain",
    "fork_without_exec",
    "deleted_before_the_attach",
    "other_code_at_a_files_address_does_not_get_its_name",
    "cpp_dwarf",
    "go",
    "java",
    "node",
    "a_loop_of_1000_hz_sampled_at_1000",
];
const FOR_PTRACE: [&str; 9] = [
    "frames_of_1_mib",
    "signal_handler_on_an_alternate_stack",
    "split::*",
    "frames_mixed::debian",
    "leaf_lines::debian",
    "launched::debian",
    "wall_shares::debian",
    "blocked_thread_names::debian",
    "awaits_have_their_times_on_debian",
];

pub fn tests() -> Vec<Test> {
    let own = choice::tests().into_iter().chain(commands::tests()).chain(harm::tests());
    let own = own.map(|test| test.needing(&[Need::Tool("setpriv"), Need::Tool(PYTHON)]));
    let again = again_with("perf", &FOR_BOTH).chain(again_with("ptrace", &[&FOR_BOTH[..], &FOR_PTRACE].concat()));
    recording_tests(own).into_iter().chain(again).collect()
}

fn again_with(backend: &'static str, names: &[&str]) -> impl Iterator<Item = Test> + use<> {
    let topics = [
        depth::tests,
        fairness::tests,
        frames::tests,
        jit::tests,
        languages::tests,
        mappings::tests,
        processes::tests,
        python::tests,
        split::tests,
        tasks::tests,
        threads::tests,
    ];
    let is_named = |test: &Test, name: &str| match name.strip_suffix('*') {
        Some(start) => test.name().starts_with(start),
        None => test.name() == name,
    };
    let mut tests: Vec<_> = topics.into_iter().flat_map(|tests| tests()).collect();
    tests.retain(|test| names.iter().any(|name| is_named(test, name)));
    names.iter().for_each(|name| assert!(tests.iter().any(|test| is_named(test, name)), "no test is called {name}"));
    tests.into_iter().map(move |test| test.with_backend(backend))
}

/// A wrapper that forbids `bpf` and `perf_event_open`.
fn forbidder(scratch: &Scratch, flags: &[&str]) -> PathBuf {
    Build::new(scratch, "backends/forbid.c").flags(flags).compile()
}

struct Recorded {
    outcome: Outcome,
    stacks: Stacks,
    backend: String,
    totals: Totals,
}

/// Records as `user` at 999 Hz, behind `wrapper`.
#[track_caller]
fn record(user: &User<'_>, wrapper: Option<&PathBuf>, arguments: &[&str]) -> Recorded {
    let wrapper = Vec::from_iter(wrapper.map(|path| text_of(path)));
    let words = ["sampler", "-F", "999", "-o", "out.folded", "-o", "out.totals.json"];
    let outcome = run(user.command_under(&wrapper, &words).args(arguments)).expect_status(0);
    let totals = read_text(user.home.join("out.totals.json"));
    let backend =
        serde_json::from_str::<serde_json::Value>(&totals).unwrap()["run"]["backend"].as_str().unwrap().into();
    let stacks = Stacks::parse(&read_text(user.home.join("out.folded")));
    Recorded { outcome, stacks, backend, totals: Totals::parse(&totals) }
}
