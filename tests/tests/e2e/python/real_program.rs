//! Code that was not written for these tests: `compileall` over a copy of the standard library.

use sampler_tests::{Need, Scratch, Test, text_of};

use super::interpreter::{Python, record};
use super::stack::{PythonStack, assert_complete};

pub fn tests() -> Vec<Test> {
    let test = Python::debian().test("compileall", compileall);
    vec![test.needing(&[Need::Tool("inferno-flamegraph")])]
}

fn compileall(scratch: &Scratch, python: &Python) {
    let library = python.evaluate("sysconfig.get_path('stdlib')");
    scratch.run_tool("cp", &["--recursive", &library, "library"]);
    let executable = text_of(&python.executable);
    let command = [executable, "-m", "compileall", "-q", "-f", "library"];
    let recording = record(scratch).launch(command);

    let stacks = &recording.stacks;
    assert_complete(stacks);
    stacks.assert_share("compiling, below compileall", 70.0..=100.0, |stack| {
        let calls = stack.calls();
        calls.starts_with(&["_run_module_as_main", "_run_code", "<module>", "main"])
            && calls.windows(3).any(|chain| chain == ["compile_file", "compile", "SourceLoader.source_to_code"])
    });

    let drawing = scratch.run_tool("inferno-flamegraph", &[text_of(&recording.folded_path)]);
    assert!(drawing.stdout.contains("compile_file ("), "{drawing}");
}
