//! The options that choose which frames of a Python program are shown.

use sampler_tests::{Recording, Scratch, Test, text_of};

use super::callback::true_order;
use super::interpreter::{Python, on_each, record_briefly, script};
use super::stack::{PythonStack, assert_complete};

const EVALUATION_LOOP: &str = "_PyEval_EvalFrameDefault";

pub fn tests() -> Vec<Test> {
    let mut tests = on_each(Python::each_frame_design(), "frames_mixed", frames_mixed);
    tests.extend([
        Python::debian().test("frames_python", frames_python),
        Python::pyenv("3.12").test("frames_native", frames_native),
        Python::pyenv("3.12").test("frames_all", frames_all),
        Python::debian().test("kernel_frames", kernel_frames),
        Python::debian().test("totals", totals),
    ]);
    tests
}

fn record_callback(scratch: &Scratch, python: &Python, frames: &str) -> Recording {
    python.build_native_module(scratch);
    let target = python.start(scratch, "callback.py");
    let record = record_briefly(scratch).args(&["--frames", frames]);
    record.attach(&target)
}

fn frames_mixed(scratch: &Scratch, python: &Python) {
    let stacks = record_callback(scratch, python, "mixed").stacks;
    let expected = true_order("callback.py");
    stacks.assert_nearly_all("without the interpreter's plumbing", |stack| {
        stack.root() == "_start" && stack.user_frames().ends_with(&expected)
    });
    stacks.assert_none("the evaluation loop", |stack| stack.has(EVALUATION_LOOP));
}

fn frames_python(scratch: &Scratch, python: &Python) {
    let stacks = record_callback(scratch, python, "python").stacks;
    let [module, outer, _, middle, inner, _] = true_order("callback.py");
    let expected = [module, outer, middle, inner];
    stacks.assert_nearly_all("Python frames alone", |stack| stack.user_frames() == expected);
}

fn frames_native(scratch: &Scratch, python: &Python) {
    let stacks = record_callback(scratch, python, "native").stacks;
    stacks.assert_none("with a Python frame", |stack| !stack.calls().is_empty());
    stacks.assert_nearly_all("the whole native stack", |stack| {
        stack.has_in_order(&["_start", EVALUATION_LOOP, "call_back", EVALUATION_LOOP, "burn"])
    });
}

fn frames_all(scratch: &Scratch, python: &Python) {
    let stacks = record_callback(scratch, python, "all").stacks;
    let [module, outer, call_back, middle, inner, burn] = true_order("callback.py");
    stacks.assert_nearly_all("Python frames above the loop that runs them", |stack| {
        stack.has_in_order(&["_start", EVALUATION_LOOP, &module, &outer, &call_back])
            && stack.has_in_order(&[&call_back, EVALUATION_LOOP, &middle, &inner, &burn])
    });
}

fn kernel_frames(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "system_calls.py");
    let stacks = record_briefly(scratch).attach(&target).stacks;
    assert_complete(&stacks);
    stacks.assert_share("in the kernel, below Python", 80.0..=100.0, |stack| {
        stack.calls() == ["<module>", "drain"] && stack.has("vfs_read_[k]")
    });

    let record = record_briefly(scratch).args(&["--no-kernel"]);
    let without = record.attach(&target).stacks;
    without.assert_none("with a kernel frame", |stack| stack.is_in_kernel());
    without.assert_share("charged to the caller", 80.0..=100.0, |stack| {
        stack.calls() == ["<module>", "drain"] && stack.leaf().contains("read")
    });
}

fn totals(scratch: &Scratch, python: &Python) {
    let target = python.start(scratch, "deep.py");
    let recording = record_briefly(scratch).attach(&target);
    let stacks = &recording.stacks;
    stacks.assert_nearly_all("in descend", |stack| stack.is_below("descend"));

    let row = recording.totals.function("descend");
    assert_eq!(row.file.as_deref(), Some(text_of(&script("deep.py"))));
    let samples = stacks.count(|stack| stack.is_below("descend"));
    assert_eq!(row.total, samples, "recursion counts once a sample");
}
