//! The GIL, garbage collection and jobs of many processes, against what the programs measure of themselves.

use std::path::PathBuf;

use sampler_tests::{
    Need, Process, Scratch, Stacks, Test, read_text, run, sampler, target_source, test, text_of, tools,
};

use super::{PYTHON, finding, findings, number, record, report};
use crate::fixtures::{around, own_figures};
use crate::recordings::fixture;

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        test!(a_holder_that_sleeps_is_blamed),
        test!(a_free_threaded_python_says_that_it_has_no_gil, Need::Python("3.14t")),
        test!(a_thread_beside_a_finalizer_is_not_collecting),
        test!(the_slow_rank_is_named),
        test!(a_forked_worker_is_not_under_its_parents_line),
        test!(wall_recordings_with_and_without_blame_merge),
    ];
    for version in ["debian", "3.8", "3.12", "3.15"] {
        let needs = (version != "debian").then_some(Need::Python(version));
        tests.push(Test::new(format!("the_gils_holder_is_blamed_on_{version}"), needs, move |scratch| {
            assert_holder_is_blamed(scratch, version, "compute")
        }));
    }
    for version in ["debian", "3.8", "3.12", "3.14t", "3.15"] {
        let needs = (version != "debian").then_some(Need::Python(version));
        tests.push(Test::new(format!("the_collector_has_its_share_on_{version}"), needs, move |scratch| {
            assert_collectors_share(scratch, version)
        }));
    }
    tests
}

fn python(version: &str) -> PathBuf {
    if version == "debian" { PYTHON.into() } else { tools::python(version) }
}

/// Gives the summary, and the one figure that the program printed.
fn record_cued(scratch: &Scratch, version: &str, source: &str, argument: &str, options: &[&str]) -> (String, f64) {
    let target = Process::ready(scratch.command(python(version)).arg(target_source(source)).arg(argument));
    let summary = record(scratch).args(options).attach_and_cue(&target).outcome.stderr;
    let stdout = target.finish().stdout;
    (summary, own_figures(stdout.trim_start_matches("ready\n"))[0].1)
}

fn stacks(scratch: &Scratch, options: &str) -> Stacks {
    Stacks::parse(&report(scratch, &Vec::from_iter(options.split_whitespace().chain(["-o", "-"]))))
}

fn assert_holder_is_blamed(scratch: &Scratch, version: &str, job: &str) {
    let argument = if job == "doze" { "asleep" } else { "" };
    let (summary, late) = record_cued(scratch, version, "python/gil_waits.py", argument, &["--mode", "wall"]);
    let waited = stacks(scratch, "--where thread=napper --where wait=gil").total();
    assert!((waited as f64 / late - 1.0).abs() < 0.15, "{waited} µs of {late}: {summary}");

    let (blame, holder) = (stacks(scratch, "--show gil-blame --threads"), format!("{job} (gil_waits.py)"));
    blame.assert_share("the holder", 95.0..=100.0, |stack| stack.root() == "holder" && stack.has(&holder));
    blame.assert_none("work without the GIL", |stack| stack.mentions("libcrypto") && stack.mentions("Update"));
    let all_waits = stacks(scratch, "--where wait=gil").total();
    assert!((blame.total() as f64 / all_waits as f64 - 1.0).abs() < 0.15, "{} of {all_waits}", blame.total());
    let sentence = finding(scratch, "gil")["text"].to_string();
    assert!(sentence.contains(" waited ") && sentence.contains("while holder held it at "), "{summary}");

    let held = stacks(scratch, "--show cpu-clock --where gil=held");
    let hashing = stacks(scratch, "--show cpu-clock").count(|stack| stack.has("digest (gil_waits.py)"));
    assert!(hashing > 200 && held.count(|stack| stack.has("digest (gil_waits.py)")) < hashing / 50, "{summary}");
    // The main thread joins the others, and that is no wait for the GIL.
    assert!(stacks(scratch, "--where thread=MainThread --where wait=lock").total() > 1_500_000, "{summary}");
}

fn a_holder_that_sleeps_is_blamed(scratch: &Scratch) {
    assert_holder_is_blamed(scratch, "debian", "doze");
}

fn a_free_threaded_python_says_that_it_has_no_gil(scratch: &Scratch) {
    let (summary, _) = record_cued(scratch, "3.14t", "python/gil_waits.py", "", &["--mode", "wall"]);
    assert!(summary.contains("has no GIL") && !summary.contains("for the GIL"), "{summary}");
    for options in [["--show", "gil-blame"], ["--where", "gil=held"]] {
        run(sampler(scratch).args(["report", "run.pb.gz"]).args(options)).assert_message("warning", &["has no GIL"]);
    }
}

fn assert_collectors_share(scratch: &Scratch, version: &str) {
    let (summary, percent) = record_cued(scratch, version, "python/garbage.py", "", &[]);
    stacks(scratch, "--by gc").assert_share("collecting", around(percent, 5.0), |stack| stack.has("[gc=yes]"));
    let found = finding(scratch, "gc");
    assert!(around(percent, 5.0).contains(&number(&found, "percent")) && found["line"] == 23, "{percent}: {summary}");
}

fn a_thread_beside_a_finalizer_is_not_collecting(scratch: &Scratch) {
    record_cued(scratch, "debian", "python/garbage.py", "finalizer", &[]);
    let bystander = stacks(scratch, "--by gc").select("the bystander", |stack| stack.has("spin_for (workload.py)"));
    bystander.assert_all("not collecting", |stack| stack.has("[no gc]"));
}

fn the_slow_rank_is_named(scratch: &Scratch) {
    let program = target_source("python/ranks.py");
    let launch =
        |slow: &str| record(scratch).args(&["--mode", "wall"]).launch([PYTHON, text_of(&program), slow]).outcome;
    let outcome = launch("none");
    assert!(findings(scratch, &[]).iter().all(|finding| finding["kind"] != "odd_peer"), "{outcome}");
    std::fs::rename(scratch.join("run.pb.gz"), scratch.join("other.pb.gz")).unwrap();

    let outcome = launch("1");
    let text = finding(scratch, "odd_peer")["text"].to_string();
    for part in [
        "rank 1 spends ",
        "% of its work in augment (ranks.py:",
        "ranks 0 and 2, which wait for it in all_reduce, at ranks.py:19",
    ] {
        assert!(text.contains(part), "{part}: {outcome}");
    }
    let merged = stacks(scratch, "other.pb.gz --by rank --show cpu-clock");
    merged.assert_all("with a rank", |stack| !stack.has("augment (ranks.py)") || stack.root().starts_with("[rank="));
    assert!(["0", "1", "2"].iter().all(|rank| merged.count(|stack| stack.root() == format!("[rank={rank}]")) > 0));
    scratch.run_tool("sh", &["-c", "gzip -dc run.pb.gz | tr -cd '[:print:]' > strings"]);
    assert!(!read_text(scratch.join("strings")).contains("hunter2"));
}

fn a_forked_worker_is_not_under_its_parents_line(scratch: &Scratch) {
    let recording = record(scratch).launch([PYTHON, text_of(&target_source("python/forking.py"))]);
    let working = recording.stacks.select("the workers", |stack| stack.has("timeit (timeit.py)"));
    working.assert_all("their own frames", |stack| stack.root() == "_start" && !stack.mentions("forking.py"));
    let (found, outcome) = (findings(scratch, &[]), recording.outcome);
    assert!(
        found[0]["name"] == "inner" && finding(scratch, "odd_peer")["text"].to_string().contains("pid "),
        "{outcome}"
    );
    let whole = stacks(scratch, "--frames all").select("the workers", |stack| stack.has("timeit (timeit.py)"));
    whole.assert_all("every frame", |stack| stack.has("start_workers (forking.py)"));
}

fn wall_recordings_with_and_without_blame_merge(scratch: &Scratch) {
    let (old, events) = (fixture("version-1.pb.gz"), ["--mode", "wall", "-e", "page-faults"]);
    record_cued(scratch, "debian", "python/gil_waits.py", "", &events);
    let total = |arguments: &[&str]| {
        let outcome = run(sampler(scratch).args(["report", "-o", "-"]).args(arguments)).expect_status(0);
        Stacks::parse(&outcome.stdout).total()
    };
    assert!(total(&[&old, "run.pb.gz"]).abs_diff(total(&[&old]) + total(&["run.pb.gz"])) <= 1);
    assert_eq!(total(&[&old, "run.pb.gz", "--show", "gil-blame"]), total(&["run.pb.gz", "--show", "gil-blame"]));
}
