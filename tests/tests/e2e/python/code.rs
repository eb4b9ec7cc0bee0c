//! What is read from frames and code objects: depth, names and line numbers.

use std::collections::BTreeSet;
use std::fs;

use sampler_tests::{Scratch, Stack, Test, read_text};

use super::interpreter::{Python, on_each, record, record_briefly, script};
use super::stack::{PythonStack, assert_complete};

pub fn tests() -> Vec<Test> {
    let tests = [
        on_each(Python::every_version(), "deep", deep),
        on_each(Python::every_version(), "names", names),
        on_each(Python::every_version(), "recycled_code", recycled_code),
        on_each(Python::every_version(), "call_lines", call_lines),
        on_each(Python::each_frame_design(), "leaf_lines", leaf_lines),
    ];
    tests.into_iter().flatten().collect()
}

fn deep(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "deep.py");
    let record = record_briefly(scratch).rate("--frequency", "999");
    let stacks = record.attach(&target).stacks;

    let mut expected = vec!["<module>"];
    expected.extend(["descend"; 500]);
    stacks.assert_nearly_all("500 frames deep", |stack| {
        let calls = stack.calls();
        matches!(calls.strip_prefix(&expected[..]), Some([] | ["spin"]))
    });
    assert_complete(&stacks);
}

fn names(scratch: &Scratch, python: &Python) {
    let file = scratch.folder("données").join("программа.py");
    fs::copy(script("names.py"), &file).expect("copy the target");
    let nested = if python.has_qualified_names() {
        ["Größe.__init__", "Größe.计算", "Größe.计算.<locals>.𠮷田"]
    } else {
        ["__init__", "计算", "𠮷田"]
    };
    let expected: Vec<_> = ["<module>", "build"]
        .into_iter()
        .chain(nested)
        .map(|function| (function, "программа.py"))
        .chain([("spin", "workload.py")])
        .collect();

    let target = python.start(scratch, &file);
    let recording = record_briefly(scratch).attach(&target);
    let stacks = &recording.stacks;
    stacks.assert_nearly_all("named as in the source", |stack| stack.python_frames() == expected);
    let whole_path = &recording.totals.function("build").file;
    assert_eq!(whole_path.as_deref(), file.to_str());
}

/// Even and odd generations have different callers, which shows up a name that is out of date.
fn recycled_code(scratch: &Scratch, python: &Python) {
    const GENERATIONS: usize = 100;
    let command = [python.executable.clone(), script("recycled_code.py")];
    let recording = record(scratch).launch(command);
    let addresses: usize = recording.outcome.stdout.trim().parse().expect("a count");
    assert!(addresses <= GENERATIONS / 2, "the target used {addresses} addresses, too many to test their reuse");

    let stacks = &recording.stacks;
    let working = stacks.select("in spin_for", |stack| stack.is_below("spin_for"));
    working.assert_all("named for its own generation", |stack| {
        let [_, (caller, _), _, (name, file), ..] = stack.python_frames()[..] else {
            return false;
        };
        let parity = (caller, name.split('_').next());
        matches!(parity, ("run_even", Some("even")) | ("run_odd", Some("odds"))) && file == format!("<{name}>")
    });
    let seen: BTreeSet<_> = working.iter().map(|stack| stack.calls()[3]).collect();
    assert!(seen.len() * 100 >= GENERATIONS * 95, "of {GENERATIONS} functions, only these were seen: {seen:?}");
}

fn call_lines(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "call_lines.py");
    let recording = record(scratch).args(&["--lines"]).attach(&target);
    target.signal(nix::sys::signal::Signal::SIGKILL);
    let report = target.finish().stdout;
    let sites: BTreeSet<Vec<&str>> =
        report.lines().filter_map(|line| Some(line.strip_prefix("site\t")?.split('\t').collect())).collect();
    assert!(sites.len() >= 10, "the target reported too little: {report}");

    let stacks = &recording.stacks;
    let probing = stacks.select("in probe", |stack| stack.is_below("probe"));
    probing.assert_nearly_all(&format!("at one of {sites:#?}"), |stack| sites.contains(&callers_of_probe(stack)));
    for site in &sites {
        probing.assert_at_least(&site.join(" "), 10, |stack| callers_of_probe(stack) == *site);
    }
}

fn callers_of_probe(stack: &Stack) -> Vec<&str> {
    let frames = stack.python_frames().into_iter();
    let callers = frames.take_while(|(function, _)| *function != "probe");
    callers.map(|(_, location)| location).collect()
}

/// The innermost frame is in the middle of an instruction, where no traceback can look.
fn leaf_lines(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "leaf_lines.py");
    let stacks = record(scratch).for_shares().args(&["--lines"]).attach(&target).stacks;

    let source = read_text(script("leaf_lines.py"));
    for (marker, percent) in [("# long loop", 75.0), ("# short loop", 25.0)] {
        let frames: Vec<_> = (1..)
            .zip(source.lines())
            .filter(|(_, line)| line.ends_with(marker))
            .map(|(number, _)| format!("two_loops (leaf_lines.py:{number})"))
            .collect();
        stacks.assert_share(marker, percent - 5.0..=percent + 5.0, |stack| frames.iter().any(|frame| stack.has(frame)));
    }
}
