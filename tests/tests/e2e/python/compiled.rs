//! Modules that Cython and mypyc compiled have the names of their Python source.

use std::fs;

use sampler_tests::{Process, Scratch, Stacks, Test, read_text, run};

use super::interpreter::{Python, command, record_briefly, script};

pub fn tests() -> Vec<Test> {
    vec![Python::with_packages().test("cython", cython), Python::with_packages().test("mypyc", mypyc)]
}

fn start(scratch: &Scratch, python: &Python, module: &str) -> Process {
    let program = format!("import {module}\nprint('ready', flush=True)\nfor _ in range(100000): {module}.load_data()");
    Process::ready(command(scratch, &python.executable).args(["-c", &program]))
}

#[track_caller]
fn assert_each_once(stacks: &Stacks, names: &[&str]) {
    stacks.assert_share(&names.join(";"), 95.0..=100.0, |stack| {
        let is_once = |name: &&str| stack.frames.iter().filter(|frame| frame == name).count() == 1;
        stack.has_in_order(names) && names.iter().all(is_once)
    });
}

fn cython(scratch: &Scratch, python: &Python) {
    let source = read_text(script("mill.pyx"));
    scratch.write("mill.pyx", &source);
    run(scratch.command(&python.executable).args(["-m", "cython", "-3", "mill.pyx"])).expect_status(0);
    let headers = python.evaluate("sysconfig.get_path('include')");
    scratch.run_tool("gcc", &["-O1", "-g", "-shared", "-fPIC", "-I", &headers, "mill.c", "-o", "mill.so"]);
    let target = start(scratch, python, "mill");
    let record = |options: &[&str]| record_briefly(scratch).args(options).attach(&target).stacks;

    assert_each_once(&record(&[]), &["mill.load_data", "mill.Mill.batches", "mill.Mill.grind"]);
    let line = 1 + source.lines().position(|line| line.contains("the hot line")).unwrap();
    let hot = format!("mill.Mill.grind (mill.pyx:{line})");
    record(&["--lines"]).assert_share(&hot, 50.0..=100.0, |stack| stack.leaf() == hot);

    fs::remove_file(scratch.join("mill.c")).unwrap();
    record(&["--lines"]).assert_share("the C file's lines, which are all that is known", 95.0..=100.0, |stack| {
        stack.leaf().starts_with("mill.Mill.grind (mill.c:")
    });
}

fn mypyc(scratch: &Scratch, python: &Python) {
    fs::copy(script("typed_mill.py"), scratch.join("typed_mill.py")).unwrap();
    let mut compiler = scratch.command(&python.executable);
    run(compiler.args(["-m", "mypyc", "typed_mill.py"]).env("MYPYC_OPT_LEVEL", "0")).expect_status(0);
    let stacks = record_briefly(scratch).attach(&start(scratch, python, "typed_mill")).stacks;
    assert_each_once(&stacks, &["load_data", "load_data.read_all", "Mill.each_batch", "Mill.grind"]);
}
