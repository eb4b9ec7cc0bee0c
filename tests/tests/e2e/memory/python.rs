//! Python's objects, NumPy's arrays and PyTorch's tensors go to the lines that make them.

use std::path::{Path, PathBuf};

use sampler_tests::{Need, Process, Scratch, Test, Totals, read_text, target_source, test, tools};

use super::{MIB, assert_sizes, findings, record};
use crate::agent::pytorch::{PYTORCH, environment};

const DEBIAN: &str = "/usr/bin/python3";

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        test!(python_attached),
        test!(the_leak_comes_first),
        test!(what_keeps_small_objects_comes_first),
        test!(arrays_and_tensors, PYTORCH),
    ];
    for version in ["3.8", "3.13", "3.15"] {
        tests.push(Test::new(format!("python_launched::{version}"), [Need::Python(version)], move |scratch| {
            assert_known_sizes(&record(scratch).launch([tools::python(version), script("sizes.py")]).totals);
        }));
    }
    tests
}

fn script(name: &str) -> PathBuf {
    target_source("memory").join(name)
}

fn line_with(name: &str, text: &str) -> usize {
    1 + read_text(script(name)).lines().position(|line| line.contains(text)).unwrap()
}

fn start(scratch: &Scratch, python: impl AsRef<Path>, name: &str) -> Process {
    Process::ready(scratch.command(python).arg(script(name)).arg("cue"))
}

/// The target ends, and Python frees all of this on its way out.
#[track_caller]
fn assert_known_sizes(totals: &Totals) {
    let sizes = [
        ("keep_bytes", [16.0; 3]),
        ("churn", [0.0, 0.0, 800.0]),
        ("keep_small_objects", [32.0; 3]),
        ("spike", [0.0, 64.0, 64.0]),
    ];
    assert_sizes(totals, &sizes);
}

fn python_attached(scratch: &Scratch) {
    assert_known_sizes(&record(scratch).attach_and_cue(&start(scratch, DEBIAN, "sizes.py")).totals);
    let arenas = findings(scratch).into_iter().find(|finding| finding["kind"] == "arenas").expect("a word on arenas");
    assert!((arenas["bytes"].as_f64().unwrap() / MIB - 32.0).abs() < 4.0, "{arenas}");
}

fn the_leak_comes_first(scratch: &Scratch) {
    let recording = record(scratch).launch([Path::new(DEBIAN), &script("leak.py")]);
    let findings = findings(scratch);
    assert_eq!(findings[0]["line"], line_with("leak.py", "CACHE[number]"), "{}", recording.outcome);
    // It leaks for two seconds.
    let [bytes, rate] = ["bytes", "bytes_per_second"].map(|key| findings[0][key].as_f64().expect(key));
    assert!((1.6..2.4).contains(&(bytes / rate)), "{}", recording.outcome);
    assert_eq!(recording.totals.function("render").events["retained"].total, 0);
    assert!(findings.iter().any(|finding| finding["kind"] == "resident"), "{}", recording.outcome);
}

/// The batches are what needs each new arena.
fn what_keeps_small_objects_comes_first(scratch: &Scratch) {
    let recording = record(scratch).launch([Path::new(DEBIAN), &script("batches.py")]);
    assert_eq!(findings(scratch)[0]["line"], line_with("batches.py", "SEEN.extend"), "{}", recording.outcome);
}

fn arrays_and_tensors(scratch: &Scratch) {
    let target = start(scratch, environment().join("bin/python"), "arrays.py");
    let stacks = record(scratch).args(&["--lines", "--max-overhead", "100"]).attach_and_cue(&target).stacks;
    for (text, expected) in [("np.ones", 32.0), ("append(torch.ones", 16.0), (".numpy()", 0.0)] {
        let frame = format!("<module> (arrays.py:{})", line_with("arrays.py", text));
        let found = stacks.count(|stack| stack.has(&frame)) as f64 / MIB;
        assert!((found - expected).abs() <= 2.0, "{text} holds {found} MiB: {stacks}");
    }
}
