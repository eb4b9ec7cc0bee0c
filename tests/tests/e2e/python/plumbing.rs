//! What the default view hides of the interpreter: it shows no function twice, and hides no work.

use sampler_tests::{Need, Process, Scratch, Stacks, Test, run, text_of};

use super::interpreter::{Python, command, on_each, record, record_briefly, script};
use super::stack::{PythonStack, assert_complete};
use crate::fixtures::around;

pub fn tests() -> Vec<Test> {
    let stripped = on_each(["3.8", "3.13"].map(Python::conda), "unnamed_work_once_stripped", once_stripped);
    let tests = [
        vec![Python::debian().test("unnamed_work", unnamed_work)],
        stripped.into_iter().map(|test| test.needing(&[Need::Tool("strip")])).collect(),
        on_each(["3.12", "3.13", "3.15"].map(Python::conda), "perf_trampolines", perf_trampolines),
        on_each(["3.13", "3.15"].map(Python::conda), "perf_jit_trampolines", perf_jit_trampolines),
        on_each(["3.13", "3.14", "3.15"].map(Python::conda), "jit", jit),
    ];
    tests.into_iter().flatten().collect()
}

fn unnamed_work(scratch: &Scratch, python: &Python) {
    assert_work_is_shown(scratch, text_of(&python.executable), &python.evaluate("sys.prefix"));
}

/// Unlike Debian's, these are position-independent.
fn once_stripped(scratch: &Scratch, python: &Python) {
    let copy = scratch.join("python");
    run(scratch.command("strip").arg("-o").arg(&copy).arg(&python.executable)).expect_status(0);
    assert_work_is_shown(scratch, text_of(&copy), &python.evaluate("sys.prefix"));
}

/// The target times its collections itself, through `gc.callbacks`.
fn assert_work_is_shown(scratch: &Scratch, executable: &str, home: &str) {
    // The building is brief, and at the usual rate its shares would vary by three points.
    let record = record(scratch).rate("--frequency", "4999");
    let recording = record.env("PYTHONHOME", home).launch([executable, text_of(&script("collecting.py"))]);
    let percent: f64 = recording.outcome.stdout.trim().parse().expect("a share");
    let building = recording.stacks.select("in build", |stack| stack.is_below("build"));
    building.assert_share("in the collector", around(percent, 8.0), |stack| stack.has("[garbage collector]"));
    building.assert_share("its self time", percent / 2.0..=100.0, |stack| stack.leaf() == "[garbage collector]");

    // The matcher calls libc's memcpy, whose share depends on the CPU.
    let searching = recording.stacks.select("in search", |stack| {
        stack.is_below("search") && !stack.leaf().contains("memcpy") && !stack.leaf().contains("memmove")
    });
    searching.assert_share("in the unnamed matcher", 90.0..=100.0, |stack| stack.leaf().starts_with("[python"));
}

fn perf_trampolines(scratch: &Scratch, python: &Python) {
    assert_as_without(scratch, python, "PYTHONPERFSUPPORT", "[python trampoline]");
}

fn perf_jit_trampolines(scratch: &Scratch, python: &Python) {
    assert_as_without(scratch, python, "PYTHON_PERF_JIT_SUPPORT", "[python trampoline]");
}

fn jit(scratch: &Scratch, python: &Python) {
    assert_as_without(scratch, python, "PYTHON_JIT", "[python jit]");
}

/// Setting `variable` makes the interpreter run through generated code, which only `--frames all` shows, as `stub`.
fn assert_as_without(scratch: &Scratch, python: &Python, variable: &str, stub: &str) {
    let target = Process::ready(command(scratch, &python.executable).arg(script("hot_loops.py")).env(variable, "1"));
    let [all, mixed]: [Stacks; 2] =
        ["all", "mixed"].map(|frames| record_briefly(scratch).args(&["--frames", frames]).attach(&target).stacks);
    for name in [format!("perf-{}.map", target.pid()), format!("jit-{}.dump", target.pid())] {
        let _ = std::fs::remove_file(format!("/tmp/{name}"));
    }
    all.assert_share(stub, 50.0..=100.0, |stack| stack.has(stub));
    assert_complete(&mixed);
    mixed.assert_none("with generated code", |stack| {
        ["py::", "trampoline", "[anon", "[python jit"].iter().any(|text| stack.mentions(text))
    });
    let chain = ["<module>", "outer", "middle", "leaf"];
    mixed.assert_nearly_all("a true chain", |stack| stack.root() == "_start" && chain.starts_with(&stack.calls()));
    mixed.assert_share("in the loop, below sum", 90.0..=100.0, |stack| {
        stack.has_in_order(&["outer (hot_loops.py)", "map_next", "middle (hot_loops.py)", "leaf (hot_loops.py)"])
    });
}
