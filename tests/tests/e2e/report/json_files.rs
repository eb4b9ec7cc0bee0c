//! speedscope's files and V8's, from the real tools and with known answers.

use sampler_tests::{Need, Process, Scratch, Stacks, Test, read_text, run, target_source, test, text_of, tools};
use serde_json::{Value, json};

use super::{as_folded, as_json, assert_refused, function, report};
use crate::fixtures::around;
use crate::recordings::fixture;

const PY_SPY: &str = "venv/bin/py-spy";

pub fn tests() -> Vec<Test> {
    let has_py_spy = Need::Other("py-spy", || tools::folder().join(PY_SPY).exists());
    vec![
        test!(py_spys_speedscope_file_has_its_lines, Need::Root, Need::Python("3.12"), has_py_spy),
        test!(nodes_profile_has_its_times_and_lines, Need::Root, Need::Tool("node")),
        test!(our_speedscope_file_comes_back),
        test!(frames_that_open_and_close_have_their_times),
        test!(wrong_json_is_refused_with_its_reason),
    ]
}

fn py_spys_speedscope_file_has_its_lines(scratch: &Scratch) {
    let target = Process::ready(scratch.command(tools::python("3.12")).arg("-B").arg(target_source("python/split.py")));
    let mut command = scratch.command(tools::folder().join(PY_SPY));
    command.args(["record", "--format=speedscope", "--rate=200", "--duration=1", "--output=spy.json", "--pid"]);
    run(command.arg(target.pid().to_string())).expect_status(0);
    let file: Value = serde_json::from_str(&read_text(scratch.join("spy.json"))).unwrap();
    let is_half = |frame: &Value| file["shared"]["frames"][frame.as_u64().unwrap() as usize]["name"] == "half";
    let samples = file["profiles"][0]["samples"].as_array().unwrap();
    let in_half = samples.iter().filter(|stack| stack.as_array().unwrap().iter().any(is_half)).count();
    let totals = as_json(scratch, &["spy.json"]);
    assert!(in_half > 20 && function(&totals, "half")["total"] == 5000 * in_half, "{totals:#}");
    let summary = report(scratch, &["spy.json", "--summary"]).stdout;
    assert!(summary.contains("The costliest lines") && summary.contains(".py:"), "{summary}");
}

fn nodes_profile_has_its_times_and_lines(scratch: &Scratch) {
    let script = scratch.write("größe 1.js", read_text(target_source("languages/shares.js")));
    scratch.run_tool("node", &["--cpu-prof", "--cpu-prof-name=run.cpuprofile", text_of(&script)]);
    report(scratch, &["run.cpuprofile"]).assert_message("note", &["idle"]);
    let stacks = Stacks::parse(&as_folded(scratch, &["run.cpuprofile"]));
    let larger = stacks.count(|stack| stack.has("larger"));
    assert!(larger.abs_diff(600_000) < 60_000, "{larger} µs");
    stacks.assert_share("the timer's function", around(24.0, 6.0), |stack| stack.has("(anonymous) [line 9]"));
    let summary = report(scratch, &["run.cpuprofile", "--summary"]).stdout;
    assert!(summary.contains("größe 1.js:4  larger"), "{summary}");
}

fn our_speedscope_file_comes_back(scratch: &Scratch) {
    let recording = fixture("version-1.pb.gz");
    report(scratch, &[&recording, "-o", "run.speedscope.json"]);
    let [before, after] = [&recording[..], "run.speedscope.json"].map(|file| as_json(scratch, &[file]));
    let [before, after] = [&before, &after].map(|totals| function(totals, "nap"));
    assert!(before["total"].as_u64().unwrap().abs_diff(after["total"].as_u64().unwrap()) <= 2, "{before} {after}");
    assert_eq!([&before["kind"], &before["file"]], [&after["kind"], &after["file"]]);
}

fn evented(events: &[(&str, u32, f64)]) -> String {
    let events: Vec<_> =
        events.iter().map(|(kind, frame, at)| json!({"type": kind, "frame": frame, "at": at})).collect();
    let profile = json!({"type": "evented", "name": "", "unit": "milliseconds", "endValue": 20, "events": events});
    json!({"shared": {"frames": [{"name": "main"}, {"name": "parse"}]}, "profiles": [profile]}).to_string()
}

fn frames_that_open_and_close_have_their_times(scratch: &Scratch) {
    // Nothing runs from 10 to 12, and the last frame is open until the end.
    let events =
        [("O", 0, 1.0), ("O", 1, 2.5), ("C", 1, 6.0), ("O", 1, 7.0), ("C", 1, 8.0), ("C", 0, 10.0), ("O", 1, 12.0)];
    scratch.write("in", evented(&events));
    assert_eq!(as_folded(scratch, &["in"]), "main 4500\nmain;parse 4500\nparse 8000\n");
}

fn wrong_json_is_refused_with_its_reason(scratch: &Scratch) {
    let node = |id, child| json!({"id": id, "callFrame": {"functionName": "f"}, "children": [child]});
    let circle =
        json!({"nodes": [node(1, 2), node(2, 1)], "startTime": 0, "endTime": 9, "samples": [1], "timeDeltas": [1]});
    let whole = evented(&[("O", 0, 1.0)]);
    for (text, cause) in [
        (evented(&[("O", 0, 1.0), ("C", 1, 2.0)]), "not the innermost"),
        (evented(&[("O", 7, 1.0)]), "a frame that the file lacks"),
        (whole[..whole.len() - 1].to_owned(), "speedscope file is cut off"),
        (circle.to_string(), "a circle"),
        (json!({"traceEvents": [{"args": {"data": circle}}]}).to_string(), "Chrome's trace format"),
        (json!({"run": {"shared": 1, "profiles": 2}}).to_string(), "neither speedscope's nor a V8 profile"),
    ] {
        scratch.write("in.json", text);
        assert_refused(scratch, &["in.json"], &[cause]);
    }
}
