//! Generated code has a name that its author knows, and lines only against its own text.

use std::fs;

use sampler_tests::{Process, Scratch, Stack, Test, read_text, run, sampler, text_of};

use super::interpreter::{Python, command, on_each, record, record_briefly, script};
use super::stack::PythonStack;

pub fn tests() -> Vec<Test> {
    let mut tests = on_each(Python::every_version(), "generated_names", generated_names);
    tests.extend(on_each([Python::conda("3.8"), Python::debian()], "edited_source", edited_source));
    tests.extend([
        Python::with_generators().test("notebook_cells", notebook_cells),
        Python::with_generators().test("template_lines", template_lines),
        Python::debian().test("source_written_before_import", source_written_before_import),
    ]);
    tests
}

/// The name of the innermost frame whose file is not the target's own or the library's.
fn generated_function(stack: &Stack) -> Option<&str> {
    stack.python_frames().into_iter().rfind(|(_, file)| *file == "<string>").map(|(function, _)| function)
}

fn generated_names(scratch: &Scratch, python: &Python) {
    let recording = record(scratch).launch([python.executable.clone(), script("generated.py")]);
    let name_below = |caller: &str| {
        let own =
            recording.stacks.select(caller, |stack| stack.is_below(caller) && generated_function(stack).is_some());
        let name = own.iter().find_map(generated_function).expect("a stack").to_owned();
        own.assert_share(&name, 95.0..=100.0, |stack| generated_function(stack) == Some(&name));
        name
    };
    assert_eq!(
        ["make_wide", "make_twin", "show_twin", "make_point"].map(name_below),
        ["Wide.__init__", "Twin.__init__", "Twin.__repr__", "Point.__new__"]
    );
    let [plus, times, other, plus_anew] = ["run_plus", "run_times", "run_other", "run_plus_anew"].map(name_below);
    assert!(plus != times && times != other && plus != other, "different code shares a name: {plus} {times} {other}");
    assert_eq!(plus, plus_anew, "the same text was compiled twice");

    for (caller, line) in ["run_first", "run_second"].into_iter().zip(recording.outcome.stdout.split_whitespace()) {
        let own = recording.stacks.select(caller, |stack| stack.is_below(caller) && stack.mentions("<lambda>"));
        let name = format!("<lambda> [line {line}]");
        own.assert_all(&name, |stack| stack.is_below(&name));
    }
}

fn notebook_cells(scratch: &Scratch, python: &Python) {
    let record = record(scratch).rate("--frequency", "499").env("IPYTHONDIR", scratch.folder("ipython"));
    let recording = record.launch([python.executable.clone(), script("notebook.py")]);
    let cells: Vec<_> = recording.outcome.stdout.lines().map(|number| format!("<cell In[{number}]>")).collect();
    let working = recording.stacks.select("in spin_for", |stack| stack.is_below("spin_for"));
    let direct = [format!("<module> ({})", cells[1]), "spin_for (workload.py)".to_owned()];
    let indirect = [format!("<module> ({})", cells[2]), format!("helper ({})", cells[0])];
    for chain in [direct, indirect] {
        working.assert_share(&chain[0], 40.0..=60.0, |stack| stack.has_chain(&[&chain[0], &chain[1]]));
    }
}

fn source_report(scratch: &Scratch, pattern: &str) -> String {
    run(sampler(scratch).args(["report", "run.pb.gz", "--source", pattern])).expect_status(0).stdout
}

fn template_lines(scratch: &Scratch, python: &Python) {
    let filler = "<p>nothing to see</p>\n".repeat(40);
    scratch.write("page.html", format!("<html>\n{{% if true %}}\n{{{{ spin_for(0.1) }}}}\n{{% endif %}}\n{filler}"));
    scratch.write("rules.txt", filler);
    let record = record(scratch).args(&["--lines", "-o", "run.pb.gz"]);
    let stacks = record.launch([python.executable.clone(), script("templates.py")]).stacks;
    let working = stacks.select("in spin_for", |stack| stack.is_below("spin_for"));
    for frame in ["root (page.html:3)", "apply (rules.txt)"] {
        working.assert_share(frame, 35.0..=65.0, |stack| stack.has(frame));
    }
    let report = source_report(scratch, "^root$");
    let hot = report.lines().find(|line| line.ends_with("3  {{ spin_for(0.1) }}"));
    assert!(hot.is_some_and(|line| line.split_whitespace().count() > 4), "line 3 has no cost: {report}");
    let report = source_report(scratch, "^apply$");
    assert!(!report.contains("nothing to see"), "{report}");
}

/// The edit leaves the definition where it was, and puts other text on the line that ran.
fn edited_source(scratch: &Scratch, python: &Python) {
    let original = read_text(script("edited.py"));
    let edited = original.replace("    while True:\n", "    while True:\n        innocent = 1\n");
    let file = scratch.write("edited.py", original);
    let target = python.start(scratch, &file);
    let record = || record_briefly(scratch).seconds(0.2).args(&["-o", "run.pb.gz"]).attach(&target);
    let assert_report = |expected: &str| {
        let report = source_report(scratch, "^work$");
        assert!(report.contains(expected) && !report.contains("innocent"), "expected {expected:?} in: {report}");
    };
    record();
    assert_report("# the hot line");
    fs::write(&file, edited).expect("edit the file");
    assert_report("changed since the recording");
    record();
    assert_report("may not have come from this text");
}

/// A file that is newer than its process may still be the one that the process read.
fn source_written_before_import(scratch: &Scratch, python: &Python) {
    let program = format!(
        "import shutil, workload; workload.spin_for(0.05); shutil.copy({:?}, 'late.py'); import late",
        text_of(&script("edited.py"))
    );
    let target = Process::ready(command(scratch, &python.executable).args(["-c", &program]));
    record_briefly(scratch).seconds(0.2).args(&["-o", "run.pb.gz"]).attach(&target);
    let report = source_report(scratch, "^work$");
    assert!(report.contains("# the hot line"), "{report}");
}
