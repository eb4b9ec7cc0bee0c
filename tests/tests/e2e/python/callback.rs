//! Python calls C, which calls Python: the frames are in true order on every build.

use sampler_tests::{Scratch, Stacks, Test, run, sampler, text_of};

use super::interpreter::{Python, on_each, record, record_briefly, script};
use super::stack::{PythonStack, assert_complete, assert_share_ending};

pub fn tests() -> Vec<Test> {
    let mut tests = on_each(Python::every_build(), "callback", attached);
    tests.extend(on_each(Python::each_frame_design(), "launched", launched));
    tests.extend(on_each(Python::each_frame_design(), "split", known_split));
    tests.extend(on_each(["2.7", "3.7"].map(Python::pyenv), "unsupported_version", unsupported_version));
    tests.push(Python::debian().test("doctor", doctor_names_the_version));
    tests.push(Python::debian().test("baseline_programs", with_the_baseline_programs));
    tests
}

/// The frames that `callback.py` must show, from a file named `file`.
pub fn true_order(file: &str) -> [String; 6] {
    let python = |function| format!("{function} ({file})");
    [python("<module>"), python("outer"), "call_back".into(), python("middle"), python("inner"), "burn".into()]
}

/// Requires the whole stack of `callback.py`, and no other Python frame, wherever the native
/// frames show that it was at work.
#[track_caller]
pub fn assert_true_order(stacks: &Stacks, file: &str) {
    let expected = true_order(file);
    let expected = expected.each_ref().map(String::as_str);
    let at_work = stacks.select("in burn", |stack| stack.has("burn"));
    at_work.assert_nearly_all("in true order", |stack| stack.has_in_order(&expected) && stack.calls().len() == 4);
    assert_complete(&at_work);
}

fn attached(scratch: &Scratch, python: &Python) {
    python.build_native_module(scratch);
    let target = python.start(scratch, "callback.py");
    let recording = record_briefly(scratch).attach(&target);

    let stacks = &recording.stacks;
    stacks.assert_nearly_all("in burn", |stack| stack.leaf() == "burn");
    stacks.assert_nearly_all("rooted in _start", |stack| stack.root() == "_start");
    assert_true_order(stacks, "callback.py");
    let health = &recording.totals.run.health;
    assert!(
        health.walked_in_kernel * 100 >= health.taken * 95,
        "too few walks were finished in the kernel: {health:#?}"
    );
}

/// The guests run them on a kernel that needs them.
fn with_the_baseline_programs(scratch: &Scratch, python: &Python) {
    const CHOICE: &str = "SAMPLER_EBPF_BASELINE";
    python.build_native_module(scratch);
    let target = python.start(scratch, "callback.py");
    assert_true_order(&record_briefly(scratch).env(CHOICE, "1").attach(&target).stacks, "callback.py");
    let doctor = run(sampler(scratch).arg("doctor").env(CHOICE, "1")).expect_status(0);
    assert!(doctor.stdout.contains("older eBPF") && doctor.stdout.contains("the programs load"), "{doctor}");
}

/// The process is gone by the time that the profile is written.
fn launched(scratch: &Scratch, python: &Python) {
    python.build_native_module(scratch);
    let file = script("callback.py");
    let command = [text_of(&python.executable), text_of(&file), "once"];
    let stacks = record(scratch).launch(command).stacks;
    assert_true_order(&stacks, "callback.py");
    assert_complete(&stacks);
}

fn known_split(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "split.py");
    let stacks = record(scratch).for_shares().attach(&target).stacks;
    assert_complete(&stacks);
    for (function, percent) in [("half", 50.0), ("three_tenths", 30.0), ("fifth", 20.0)] {
        assert_share_ending(&stacks, percent, &["<module>", function, "spin"]);
    }
}

fn unsupported_version(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "any_version.py");
    let recording = record_briefly(scratch).attach(&target);
    let outcome = &recording.outcome;
    outcome.assert_message("warning", &["Python", "not supported"]);

    let stacks = &recording.stacks;
    stacks.assert_none("with a Python frame", |stack| !stack.calls().is_empty());
    stacks.assert_nearly_all("from _start to the evaluation loop", |stack| {
        stack.root() == "_start" && stack.mentions("PyEval_EvalFrame")
    });
}

fn doctor_names_the_version(scratch: &Scratch, python: &Python) {
    let version = python.evaluate("sysconfig.get_python_version()");
    let target = python.start(scratch, "split.py");
    let pid = target.pid().to_string();
    let outcome = run(sampler(scratch).args(["doctor", "--pid", &pid])).expect_status(0);
    let named = outcome.stdout.contains(&format!("Python {version}"));
    assert!(named, "Python {version} is not named: {outcome}");
}
