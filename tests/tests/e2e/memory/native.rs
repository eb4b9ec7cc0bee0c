//! Each way in which C and C++ allocate, with each allocator, and across fork and exec.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use sampler_tests::{Build, Need, Recording, Scratch, Test, test, text_of, wait_until};

use super::{assert_sizes, build, record};
use crate::fixtures::start;

const REPLACEMENTS: [(&str, &str); 3] = [
    ("jemalloc", "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2"),
    ("tcmalloc", "/usr/lib/x86_64-linux-gnu/libtcmalloc_minimal.so.4"),
    ("mimalloc", "/usr/lib/x86_64-linux-gnu/libmimalloc.so.2"),
];

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        test!(attached),
        test!(launched),
        test!(with_a_perf_event_for_each_probe),
        test!(linked_statically),
        test!(with_musl, Need::Tool("musl-gcc")),
        test!(each_process_has_its_own_blocks),
    ];
    for (name, library) in REPLACEMENTS {
        let needs = [Need::Tool(library), Need::Tool("g++")];
        tests.push(Test::new(format!("with_{name}"), needs, move |scratch| with_replacement(scratch, name, library)));
    }
    tests
}

#[track_caller]
fn assert_known_sizes(Recording { totals, stacks, outcome, .. }: &Recording) {
    let sizes = [
        ("keep_small", [8.0; 3]),
        ("churn", [0.0, 0.0, 400.0]),
        ("keep_zeroed", [4.0; 3]),
        ("keep_aligned", [6.0; 3]),
        ("grow", [10.0, 10.0, 55.0]),
        ("keep_large", [40.0; 3]),
        ("map_and_trim", [24.0, 24.0, 32.0]),
        ("remap", [12.0, 12.0, 16.0]),
        ("take_no_memory", [0.0; 3]),
        ("spike", [0.0, 64.0, 64.0]),
    ];
    assert_sizes(totals, &sizes);
    // Nothing is counted twice, under any name.
    assert!(stacks.total().abs_diff(104 << 20) < 2 << 20, "{stacks}");
    stacks.assert_nearly_all("called by main", |stack| stack.has("main") && !stack.is_truncated());
    assert_eq!(outcome.messages("warning"), [""; 0]);
}

/// The slowest machine must not end these by the limit on their cost.
fn launch(scratch: &Scratch, program: &Path) -> Recording {
    record(scratch).args(&["--max-overhead", "100"]).launch([program])
}

fn attached(scratch: &Scratch) {
    let target = start(scratch, &build(scratch, "sizes.c"), &["cue"]);
    assert_known_sizes(&record(scratch).attach_and_cue(&target));
}

fn launched(scratch: &Scratch) {
    let recording = record(scratch).args(&["--lines"]).launch([build(scratch, "sizes.c")]);
    let source = sampler_tests::read_text(sampler_tests::target_source("memory/sizes.c"));
    let line = 1 + source.lines().position(|line| line.contains("malloc(1024)")).unwrap();
    let on_its_line = recording.stacks.count(|stack| stack.leaf() == format!("keep_small (sizes.c:{line})"));
    assert!(on_its_line > 7 << 20, "{}", recording.stacks);
    assert_known_sizes(&record(scratch).launch([scratch.join("sizes")]));
}

/// As on kernels before 6.6.
fn with_a_perf_event_for_each_probe(scratch: &Scratch) {
    assert_known_sizes(&record(scratch).env("SAMPLER_EBPF_BASELINE", "1").launch([build(scratch, "sizes.c")]));
}

fn linked_statically(scratch: &Scratch) {
    assert_known_sizes(&launch(scratch, &Build::new(scratch, "memory/sizes.c").flags(&["-static"]).compile()));
}

fn with_musl(scratch: &Scratch) {
    assert_known_sizes(&launch(scratch, &Build::new(scratch, "memory/sizes.c").compiler("musl-gcc").compile()));
}

fn with_replacement(scratch: &Scratch, name: &str, library: &str) {
    let linked = |source| Build::new(scratch, source).flags(&["-Wl,--no-as-needed", library]).compile();
    assert_known_sizes(&launch(scratch, &linked("memory/sizes.c")));

    // Debian's mimalloc is built as C, and aborts where the others throw.
    let (program, throws) = (linked("memory/operators.cpp"), name != "mimalloc");
    let words = [text_of(&program)].into_iter().chain(throws.then_some("throw"));
    let recording = record(scratch).args(&["--max-overhead", "100"]).launch(words);
    assert_sizes(
        &recording.totals,
        &[("keep_orders", [8.0; 3]), ("keep_others", [6.0; 3]), ("churn", [0.0, 0.0, 128.0])],
    );
    assert_eq!(recording.outcome.stdout.contains("caught"), throws);
}

/// Their ids. A child inherits its parent's breakpoints, so only these tell that it has probes of its own.
fn probe_links(recorder: u32) -> BTreeSet<String> {
    let infos = fs::read_dir(format!("/proc/{recorder}/fdinfo")).unwrap();
    let infos = infos.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    let of_probes = infos.filter(|info| info.contains("probe_multi\n") || info.contains("link_type:\tperf\n"));
    of_probes.filter_map(|info| Some(info.lines().find(|line| line.starts_with("link_id"))?.to_owned())).collect()
}

fn each_process_has_its_own_blocks(scratch: &Scratch) {
    let target = start(scratch, &build(scratch, "family.c"), &[]);
    let recorder = record(scratch).start_on(&target);
    let mut links = probe_links(recorder.process.pid());
    let for_each_process = links.len();
    target.cue();
    for (child, processes) in [("first child", 2), ("second child", 3), ("third child", 4)] {
        target.stdout_line(child);
        wait_until("the child has its probes", || {
            links.extend(probe_links(recorder.process.pid()));
            links.len() >= processes * for_each_process
        });
        target.cue();
    }
    target.stdout_line("done");
    let sizes = [
        ("before_fork", [16.0; 3]),
        ("in_brief_child", [0.0, 0.0, 1.0]),
        ("in_child", [8.0; 3]),
        ("before_exec", [0.0, 4.0, 4.0]),
        ("after_exec", [2.0, 0.0, 2.0]),
    ];
    assert_sizes(&recorder.interrupt().totals, &sizes);
}
