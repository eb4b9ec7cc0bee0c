//! Python code that CPython's evaluation loop does not run: Nuitka's, and PyPy's.

use sampler_tests::{Need, Process, Scratch, Test, run, test};

use super::interpreter::{Python, command, record_briefly, script};
use super::stack::{PythonStack, assert_complete};

pub fn tests() -> Vec<Test> {
    vec![Python::with_generators().test("nuitka", nuitka), test!(pypy_is_named_as_unsupported, Need::Tool("pypy3"))]
}

fn nuitka(scratch: &Scratch, python: &Python) {
    let options = ["-m", "nuitka", "--module", "--quiet", "--lto=no", "--unstripped", "--no-pyi-file"];
    let mut compile = scratch.command(&python.executable);
    compile.args(options).arg(script("to_compile.py")).env("NUITKA_CACHE_DIR", scratch.folder("cache"));
    // Optimizing Nuitka's own library would take several times as long.
    run(compile.env("CCFLAGS", "-O0")).expect_status(0);

    let program = "import to_compile, workload\nworkload.say_ready()\nwhile True: to_compile.outer(workload.spin)";
    let target = Process::ready(command(scratch, &python.executable).args(["-c", program]));
    let stacks = record_briefly(scratch).attach(&target).stacks;
    assert_complete(&stacks);
    stacks.select("in spin", |stack| stack.is_below("spin")).assert_nearly_all("each beside its own", |stack| {
        let pairs = stack.frames.windows(2).filter(|pair| pair[1].ends_with("(to_compile.py)"));
        let callers: Vec<_> = pairs.filter_map(|pair| pair[0].strip_prefix("impl_to_compile$$$function__")).collect();
        stack.calls() == ["<module>", "outer", "inner", "inner", "spin"] && callers == ["2_outer", "1_inner", "1_inner"]
    });
}

fn pypy_is_named_as_unsupported(scratch: &Scratch) {
    let target = Process::ready(command(scratch, "pypy3".as_ref()).arg(script("hot_loops.py")));
    let recording = record_briefly(scratch).attach(&target);
    recording.outcome.assert_message("warning", &["PyPy is not supported", "CPython"]);
    recording.stacks.assert_none("with a Python frame", |stack| !stack.calls().is_empty());
}
