//! The summary names the line to blame, on programs whose answer is known.

mod concurrency;
mod waits;

use std::fs;

use sampler_tests::{
    Build, Need, Process, Record, Scratch, Stacks, Test, read_text, run, sampler, target_source, test, text_of,
};
use serde_json::Value;

use crate::fixtures::{AS_NOBODY, around, recording_tests};

/// Debian's has no symbols.
const PYTHON: &str = "/usr/bin/python3";

pub fn tests() -> Vec<Test> {
    let tests = [
        test!(a_python_programs_own_lines_come_first),
        test!(own_frames_end_with_the_call_that_left_them),
        test!(only_the_recorded_text_is_shown),
        test!(a_target_cannot_have_another_file_shown),
        test!(a_target_cannot_have_another_users_source_shown),
        test!(a_containers_source_is_found, Need::Tool("unshare")),
        test!(a_native_line_has_its_text),
        test!(a_stripped_program_gives_a_function_with_a_name),
        test!(a_cpu_recording_says_what_it_does_not_show),
        test!(imports_and_the_kernel_are_named_when_large),
    ];
    recording_tests(tests.into_iter().chain(waits::tests()).chain(concurrency::tests()))
}

fn report(scratch: &Scratch, arguments: &[&str]) -> String {
    run(sampler(scratch).args(["report", "run.pb.gz"]).args(arguments)).expect_status(0).stdout
}

fn findings(scratch: &Scratch, more: &[&str]) -> Vec<Value> {
    let totals: Value = serde_json::from_str(&report(scratch, &[&["--format", "totals.json"], more].concat())).unwrap();
    totals["findings"].as_array().unwrap().clone()
}

#[track_caller]
fn finding(scratch: &Scratch, kind: &str) -> Value {
    let found = findings(scratch, &[]).into_iter().find(|finding| finding["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} in {}", report(scratch, &["--summary"])))
}

fn number(finding: &Value, key: &str) -> f64 {
    finding[key].as_f64().unwrap_or_else(|| panic!("no {key} in {finding}"))
}

fn record(scratch: &Scratch) -> Record<'_> {
    Record::new(scratch).args(&["-o", "run.pb.gz"])
}

/// Gives the summary on standard error.
fn record_blamed(scratch: &Scratch) -> String {
    fs::copy(target_source("python/blamed.py"), scratch.join("blamed.py")).unwrap();
    record(scratch).launch([PYTHON, "blamed.py"]).outcome.stderr
}

fn a_python_programs_own_lines_come_first(scratch: &Scratch) {
    let stderr = record_blamed(scratch);
    let found = findings(scratch, &[]);
    let truth = [("pack", 12, 50.0), ("describe", 16, 33.0), ("count", 20, 17.0)];
    for (finding, (name, line, percent)) in found.iter().zip(truth) {
        assert!(finding["name"].as_str().unwrap().starts_with(name) && finding["line"] == line, "{stderr}");
        assert!(around(percent, 6.0).contains(&number(finding, "percent")), "{stderr}");
    }
    assert_eq!([&found[0]["call"], &found[1]["call"]], ["deflate", "dumps"], "{stderr}");

    let summary = report(scratch, &["--summary"]);
    assert!(stderr.ends_with(&summary) && summary.lines().count() <= 12, "{stderr}\n{summary}");
    assert!(
        summary.contains("blamed.py:12  pack, in deflate (libz.") && summary.contains("# the costliest"),
        "{summary}"
    );
    assert!(!summary.contains("unnamed") && summary.lines().last().unwrap().contains(" complete "), "{summary}");
    report(scratch, &["-o", "summary.md"]);
    assert!(read_text(scratch.join("summary.md")).contains("`return zlib.compress(DATA, 9)  # the costliest`"));

    let of_json = findings(scratch, &["--own", "json/*", "--focus", "^describe$"]);
    assert!(of_json[0]["file"].as_str().unwrap().ends_with("json/encoder.py"), "{of_json:?}");
}

fn own_frames_end_with_the_call_that_left_them(scratch: &Scratch) {
    record_blamed(scratch);
    let stacks = Stacks::parse(&report(scratch, &["--frames", "own", "-o", "-"]));
    let expected = ["<module> (blamed.py)", "describe (blamed.py)", "dumps (json/__init__.py)"];
    stacks.assert_share("in json", around(33.0, 6.0), |stack| stack.user_frames() == expected);
    stacks.assert_none("with the library's insides", |stack| stack.mentions("encoder.py") || stack.has("_start"));
}

fn only_the_recorded_text_is_shown(scratch: &Scratch) {
    record_blamed(scratch);
    let has_text = |more: &[&str]| report(scratch, &[&["--summary"], more].concat()).contains("return ");
    assert!(has_text(&[]) && !has_text(&["--no-source"]));
    assert!(!report(scratch, &["--format", "totals.json"]).contains("the costliest"));

    // Folded stacks have no checksums, so whoever wrote them could name any file.
    scratch.write("other.folded", format!("pack ({}:12) 5\n", text_of(&scratch.join("blamed.py"))));
    let foreign = run(sampler(scratch).args(["report", "other.folded", "--summary"])).expect_status(0).stdout;
    assert!(foreign.contains("blamed.py:12") && !foreign.contains("return "), "{foreign}");

    scratch.write("blamed.py", read_text(scratch.join("blamed.py")) + "# changed\n");
    assert!(!has_text(&[]));
}

fn a_target_cannot_have_another_file_shown(scratch: &Scratch) {
    for name in ["passwords", "real.py"] {
        scratch.write(name, "# the first line\n");
    }
    std::os::unix::fs::symlink("passwords", scratch.join("link.py")).unwrap();
    // A file that is newer than the process gets a stricter check.
    scratch.run_tool("touch", &["-d", "1 hour ago", "passwords", "real.py"]);
    for (name, is_shown) in [("real.py", true), ("passwords", false), ("link.py", false)] {
        let program =
            format!("exec(compile('for _ in range(10**7): pass', '{}', 'exec'))", text_of(&scratch.join(name)));
        let stderr = record(scratch).launch([PYTHON, "-c", &program]).outcome.stderr;
        assert!(stderr.contains(&format!("{name}:1")) && stderr.contains("the first line") == is_shown, "{stderr}");
    }
}

fn a_target_cannot_have_another_users_source_shown(scratch: &Scratch) {
    for (folder, mode, is_shown) in [("open", "755", true), ("private", "700", false)] {
        let path = scratch.folder(folder).join("settings.py");
        fs::write(&path, "# the first line\n").unwrap();
        scratch.run_tool("touch", &["-d", "1 hour ago", text_of(&path)]);
        scratch.run_tool("chmod", &[mode, folder]);
        let program = format!("exec(compile('for _ in range(10**7): pass', '{}', 'exec'))", text_of(&path));
        let stderr = record(scratch).launch(AS_NOBODY.into_iter().chain([PYTHON, "-c", &program])).outcome.stderr;
        assert!(stderr.contains("settings.py:1") && stderr.contains("the first line") == is_shown, "{stderr}");
    }
}

fn a_containers_source_is_found(scratch: &Scratch) {
    for (folder, place) in [("inside", "the container's"), ("app", "the host's")] {
        let text = format!("print('ready', flush=True)\nwhile True: pass  # {place}\n");
        fs::write(scratch.folder(folder).join("main.py"), text).unwrap();
    }
    let script = format!("mount --bind inside app && exec {PYTHON} $PWD/app/main.py");
    let target = Process::ready(scratch.command("unshare").args(["--mount", "sh", "-c", &script]));
    let stderr = record(scratch).seconds(0.3).attach(&target).outcome.stderr;
    assert!(stderr.contains("# the container's") && !stderr.contains("the host's"), "{stderr}");
    drop(target);
    assert!(!report(scratch, &["--summary"]).contains("while True"));
}

fn a_native_line_has_its_text(scratch: &Scratch) {
    let program = Build::new(scratch, "blamed.c").flags(&["-O2", "-g"]).compile();
    let stderr = record(scratch).launch([program]).outcome.stderr;
    let first = &findings(scratch, &[])[0];
    assert!(first["name"] == "format_numbers" && number(first, "percent") > 80.0, "{stderr}");
    assert!(first["call"].as_str().unwrap().contains("snprintf") && stderr.contains("/* the costliest */"), "{stderr}");
}

fn a_stripped_program_gives_a_function_with_a_name(scratch: &Scratch) {
    scratch.run_tool("sh", &["-c", "head -c 3000000 /dev/urandom > input"]);
    let stderr = record(scratch).launch(["xz", "-T1", "input"]).outcome.stderr;
    let first = &findings(scratch, &[])[0];
    assert!(first["name"] == "lzma_code" && number(first, "percent") > 80.0, "{stderr}");
    assert!(stderr.contains("in unnamed code of liblzma") && stderr.contains("debug package"), "{stderr}");
}

fn a_cpu_recording_says_what_it_does_not_show(scratch: &Scratch) {
    let stderr = record(scratch).launch([PYTHON, "-c", "import time; time.sleep(0.6)"]).outcome.stderr;
    assert!(
        stderr.contains("mostly waited")
            && stderr.contains("sampler --mode wall -- /usr/bin/python3")
            && stderr.contains("rough"),
        "{stderr}"
    );
    let busy = record_blamed(scratch);
    assert!(!busy.contains("mostly waited") && !busy.contains("rough") && !busy.contains("kernel"), "{busy}");
}

fn imports_and_the_kernel_are_named_when_large(scratch: &Scratch) {
    let spin = "import time\nend = time.process_time() + 0.4\nwhile time.process_time() < end: ";
    scratch.folder("site-packages");
    scratch.write("site-packages/heavy.py", format!("{spin}sum(range(1000))\n"));
    scratch.write("helper.py", format!("zeros = open('/dev/zero', 'rb', 0)\n{spin}zeros.read(100_000)\n"));
    scratch.write("app.py", "import heavy\nimport helper\n");
    let stderr = record(scratch).env("PYTHONPATH", "site-packages").launch([PYTHON, "app.py"]).outcome.stderr;
    let found = findings(scratch, &[]);
    // The user's own code is no start-up, even while it is being imported.
    assert!(found[0]["file"].as_str().unwrap().ends_with("helper.py") && found[0]["line"] == 4, "{stderr}");
    let start_up = found.iter().find(|finding| finding["kind"] == "start_up").expect(&stderr);
    assert!(around(50.0, 8.0).contains(&number(start_up, "percent")) && start_up["line"] == 1, "{stderr}");
    assert!(stderr.contains("in the kernel, mostly for the system call read"), "{stderr}");
}
