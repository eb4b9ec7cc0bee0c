//! Interpreters that are not simply `python script.py`: frozen, embedded, or started indirectly.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use sampler_tests::{Build, Process, Scratch, Test, read_text, run, text_of};

use super::callback::{assert_true_order, true_order};
use super::interpreter::{Python, command, record, script};

pub fn tests() -> Vec<Test> {
    vec![
        Python::with_packages().test("pyinstaller", pyinstaller),
        Python::debian().test("embedded_statically", embedded_statically),
        Python::pyenv("3.12").test("embedded_library", embedded_library),
        Python::pyenv("3.10").test("embedded_by_dlopen", embedded_by_dlopen),
        Python::debian().test("venv_with_copies", venv_with_copies),
        Python::pyenv("3.13").test("venv_with_copies", venv_with_copies),
        Python::conda("3.12").test("wrapper_script", wrapper_script),
    ]
}

/// The program unpacks libpython into a folder of its own, runs it in a child, and deletes it.
fn pyinstaller(scratch: &Scratch, python: &Python) {
    python.build_native_module(scratch);
    run(command(scratch, &python.executable)
        .args(["-m", "PyInstaller", "--onefile", "--log-level=WARN"])
        .arg(script("callback.py"))
        .env("PYINSTALLER_CONFIG_DIR", scratch.path()))
    .expect_status(0);

    let program = scratch.join("dist/callback");
    let stacks = record(scratch).launch([text_of(&program), "once"]).stacks;
    assert_true_order(&stacks, "callback.py");
}

fn embedded_statically(scratch: &Scratch, python: &Python) {
    let archive = python.evaluate("'{LIBPL}/{LIBRARY}'.format(**sysconfig.get_config_vars())");
    // `-rdynamic` lets the module `native` call the interpreter.
    let flags = [&archive, "-no-pie", "-rdynamic", "-lexpat", "-lm", "-lz"];
    embedded(scratch, python, &flags);
}

fn embedded_library(scratch: &Scratch, python: &Python) {
    let folder = python.evaluate("sysconfig.get_config_var('LIBDIR')");
    let search_path = format!("-Wl,-rpath,{folder}");
    embedded(scratch, python, &[&shared_library(python), &search_path]);
}

/// The process has no interpreter yet when the recording starts.
fn embedded_by_dlopen(scratch: &Scratch, python: &Python) {
    let definition = format!("-DLIBPYTHON=\"{}\"", shared_library(python));
    embedded(scratch, python, &[&definition]);
}

fn shared_library(python: &Python) -> String {
    python.evaluate("'{LIBDIR}/{INSTSONAME}'.format(**sysconfig.get_config_vars())")
}

fn embedded(scratch: &Scratch, python: &Python, flags: &[&str]) {
    python.build_native_module(scratch);
    let program = Build::new(scratch, "python/embed.c").flags(flags).compile();
    let file = script("callback.py");
    let target = Process::ready(command(scratch, &program).arg(&file).env("PYTHONHOME", python.evaluate("sys.prefix")));
    let stacks = record(scratch).attach_and_cue(&target).stacks;
    assert_true_order(&stacks, "callback.py");

    let [module, ..] = true_order("callback.py");
    let at_work = stacks.filter(|stack| stack.has("burn"));
    at_work.assert_nearly_all("below the host's own frames", |stack| {
        stack.has_in_order(&["_start", "main", "run_script", &module])
    });
}

/// The executable is a copy named `python`, far from its standard library.
fn venv_with_copies(scratch: &Scratch, python: &Python) {
    python.build_native_module(scratch);
    let options = ["-m", "venv", "--copies", "--without-pip", "env"];
    run(scratch.command(&python.executable).args(options)).expect_status(0);

    let file = script("callback.py");
    let executable = scratch.join("env/bin/python");
    let command = [text_of(&executable), text_of(&file), "once"];
    assert_true_order(&record(scratch).launch(command).stacks, "callback.py");
}

/// A shell becomes a script whose `#!` line names the interpreter, so no process is named `python`.
fn wrapper_script(scratch: &Scratch, python: &Python) {
    python.build_native_module(scratch);
    let write_program = |name, text: String| {
        let path = scratch.write(name, text);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).expect("make it executable");
        path
    };
    let source = read_text(script("callback.py"));
    let interpreter = python.executable.display();
    let service = write_program("service", format!("#!{interpreter}\n{source}"));
    let wrapper = write_program("wrapper", format!("#!/bin/sh\nexec {service:?} once\n"));

    let stacks = record(scratch).launch([wrapper]).stacks;
    assert_true_order(&stacks, "service");
    let at_work = stacks.filter(|stack| stack.has("burn"));
    at_work.assert_all("named after the script", |stack| stack.process == "service");
}
