//! The `.pb.gz` recording: what it keeps, who else reads it, and Go's own files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use sampler_tests::{
    Build, Function, Need, Record, Scratch, Stacks, Test, Totals, read_text, run, sampler, target_source, test,
    text_of, tools,
};

use crate::fixtures::{AS_NOBODY, assert_split, build_split, recording_tests, sampler_under};

pub fn tests() -> Vec<Test> {
    let recording = recording_tests([
        test!(a_report_gives_what_the_recording_gave, Need::Tool("setpriv")),
        test!(it_keeps_everything_whatever_the_view),
        test!(a_command_gets_one_by_default),
        test!(go_reads_it_and_agrees, Need::Tool("go")),
    ]);
    let reading = [
        test!(version_1_opens_whole),
        test!(version_1_keeps_its_labels_stalls_and_turns),
        test!(version_1_keeps_its_tasks_and_its_quota),
        test!(a_report_writes_only_what_passes_its_filters),
        test!(it_keeps_the_exact_figures_of_caller_edges),
        test!(a_cut_off_file_is_refused),
        test!(gos_own_profiles_are_read, Need::Tool("go")),
    ];
    recording.into_iter().chain(reading).collect()
}

pub fn fixture(name: &str) -> String {
    text_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)).to_owned()
}

#[track_caller]
fn report(scratch: &Scratch, arguments: &[&str]) -> String {
    run(sampler(scratch).arg("report").args(arguments)).expect_status(0).stdout
}

/// Another program's profile has no health report, which `Totals` would insist on.
fn foreign_totals(scratch: &Scratch, file: &str) -> (serde_json::Value, Vec<Function>) {
    let mut totals = json(&report(scratch, &[file, "--format", "totals.json"]));
    (totals["run"].take(), serde_json::from_value(totals["functions"].take()).unwrap())
}

fn json(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap()
}

fn a_report_gives_what_the_recording_gave(scratch: &Scratch) {
    let program = Build::new(scratch, "counters/faults.c").compile();
    let options = [
        "--mode",
        "wall",
        "-e",
        "page-faults/period=50/",
        "--tag",
        "build=a=b",
        "--tag",
        "nightly",
        "--threads",
        "--lines",
    ];
    let outputs = ["-o", "run.pb.gz", "-o", "first.totals.json", "-o", "first.speedscope.json"];
    let recording = Record::new(scratch).args(&options).args(&outputs).launch([&program]);
    fs::remove_file(program).unwrap();

    let again = |format| {
        let arguments = ["report", "run.pb.gz", "--threads", "--lines", "--format", format, "-o", "-"];
        run(sampler_under(scratch, &AS_NOBODY).args(arguments)).expect_status(0).stdout
    };
    let totals = json(&again("totals.json"));
    assert_eq!(totals["run"], json(&read_text(scratch.join("first.totals.json")))["run"]);
    assert_eq!(totals["run"]["tags"], json(r#"{"build": "a=b", "nightly": null}"#));
    assert_eq!(again("folded"), read_text(&recording.folded_path));
    assert_eq!(again("speedscope.json"), read_text(scratch.join("first.speedscope.json")));
}

fn it_keeps_everything_whatever_the_view(scratch: &Scratch) {
    build_split(scratch);
    let recording = Record::new(scratch)
        .args(&["-o", "run.pprof", "--focus", "fifth", "--hide", "main"])
        .launch(["./split", "1000"]);
    recording.stacks.assert_all("the view", |stack| stack.has("fifth") && !stack.has("main"));
    assert_split(&Stacks::parse(&report(scratch, &["run.pprof", "-o", "-"])));
}

fn a_command_gets_one_by_default(scratch: &Scratch) {
    build_split(scratch);
    let outcome = run(sampler(scratch).args(["--", "./split", "200"])).expect_status(0);
    let mut names = scratch.names();
    names.retain(|name| name.starts_with("sampler-split-") && outcome.stderr.contains(&format!("Wrote {name}")));
    let [folded, recording] = &names[..] else { panic!("{names:?}") };
    assert_eq!(folded.strip_suffix(".folded"), recording.strip_suffix(".pb.gz"));
    assert_eq!(report(scratch, &[recording, "-o", "-"]), read_text(scratch.join(folded)));
}

pub fn go(scratch: &Scratch, arguments: &[&str]) -> String {
    let mut command = scratch.command(tools::path("go"));
    command.env("GOCACHE", tools::folder().join("go-cache")).env("GOTOOLCHAIN", "local").env("CGO_ENABLED", "0");
    let outcome = run(command.args(arguments)).expect_status(0);
    assert!(outcome.stderr.lines().all(|line| line.starts_with("Generating report")), "{outcome}");
    outcome.stdout
}

/// Self and total for each function's name, from `go tool pprof`.
fn gos_totals(scratch: &Scratch, file: &str, sample_type: &str, unit: &str) -> BTreeMap<String, [u64; 2]> {
    let options = [&format!("-sample_index={sample_type}"), &format!("-unit={unit}"), "-nodefraction=0", "-top", file];
    let table = go(scratch, &[&["tool", "pprof"], &options[..]].concat());
    let row = |line: &str| {
        let cells: Vec<_> = line.split_whitespace().collect();
        let number = |index: usize| cells[index].trim_end_matches(char::is_alphabetic).parse().expect(line);
        let name = cells[5..].join(" ").replace(" (inline)", "").replace(" (partial-inline)", "");
        (name, [number(0), number(3)])
    };
    table.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(row).collect()
}

/// Rank 3 of a job. Of 20 requests two await for 100 ms; a callback sleeps for 50 ms, and a thread for 60 with the GIL.
fn version_1_keeps_its_labels_stalls_and_turns(scratch: &Scratch) {
    let file = fixture("version-1-concurrency.pb.gz");
    for (options, microseconds) in [
        (["--where", "rank=3"], 507_236),
        (["--where", "gc=yes"], 52_936),
        (["--where", "gil=held"], 127_342),
        (["--where", "wait=gil"], 60_649),
        (["--show", "gil-blame"], 59_570),
        (["--show", "loop-stall"], 50_122),
    ] {
        let total = Stacks::parse(&report(scratch, &[&file, options[0], options[1], "-o", "-"])).total();
        assert!(total.abs_diff(microseconds) <= 1, "{options:?}: {total}");
    }
    let summary = report(scratch, &[&file, "--summary"]);
    assert!(summary.contains("once, for 50 ms: 100% of that at shop.py:3  blocking"), "{summary}");
    assert!(!summary.contains("in select or poll"), "the loop's own wait is idle time: {summary}");
    assert!(report(scratch, &[&file, "--traced"]).contains("20     12.813      2.433    103.828    103.828  request"));
    let compared = run(sampler(scratch).args(["diff", &file, "--slowest", "request"])).expect_status(0).stdout;
    assert!(compared.contains("+102 ms (102% of the difference) awaiting at shop.py:2  rare_await"), "{compared}");
}

/// A free-threaded Python under a quota, whose task `fetcher` sleeps for 300 ms.
fn version_1_keeps_its_tasks_and_its_quota(scratch: &Scratch) {
    let file = fixture("version-1-tasks.pb.gz");
    let fetcher = report(scratch, &[&file, "--where", "task=fetcher", "--frames", "own", "-o", "-"]);
    assert_eq!(fetcher, "python3;main (tasks.py);fetch (tasks.py);sleep (asyncio/tasks.py) 297252\n");
    let text = report(scratch, &[&file, "--summary"]) + &report(scratch, &[&file]);
    assert!(
        ["CPU quota", "free-threaded", "0 chains of coroutines"].iter().all(|words| text.contains(words)),
        "{text}"
    );
}

/// pprof adds up functions of one name, so only those whose name is theirs alone are compared.
#[track_caller]
fn assert_agreement(theirs: &BTreeMap<String, [u64; 2]>, ours: &[Function], event: &str, wanted: &[&str]) {
    let mut compared = Vec::new();
    for function in ours.iter().filter(|function| ours.iter().filter(|other| other.name == function.name).count() == 1)
    {
        let amounts = [function.events[event].own, function.events[event].total];
        assert_eq!(theirs.get(&function.name).copied().unwrap_or_default(), amounts, "{} in {event}", function.name);
        compared.extend((amounts[1] > 0).then_some(function.name.as_str()));
    }
    assert!(wanted.iter().all(|name| compared.contains(name)), "only {compared:?}");
}

fn go_reads_it_and_agrees(scratch: &Scratch) {
    let program = "import time\ndef work():\n    return [bytearray(1 << 20) for _ in range(200)], sum(range(3 ** 14))\nwork(); time.sleep(0.1)";
    let record = Record::new(scratch).args(&[
        "--mode",
        "wall",
        "-e",
        "page-faults/period=20/",
        "--frames",
        "all",
        "-o",
        "run.pb.gz",
    ]);
    let totals = record.launch(["/usr/bin/python3", "-c", program]).totals;
    for (event, unit) in [("wall", "ns"), ("cpu-clock", "ns"), ("page-faults", "count")] {
        assert_agreement(
            &gos_totals(scratch, "run.pb.gz", event, unit),
            &totals.functions,
            event,
            &["work", "Py_BytesMain"],
        );
    }
    assert!(gos_totals(scratch, "run.pb.gz", "wall", "ns").contains_key("<module>"));
    assert!(go(scratch, &["tool", "pprof", "-tags", "run.pb.gz"]).contains("python3"));

    // What pprof writes back has lost our field, and is read as any other program's file.
    go(scratch, &["tool", "pprof", "-proto", "-output=back.pb.gz", "run.pb.gz"]);
    let (back, _) = foreign_totals(scratch, "back.pb.gz");
    assert_eq!((back["event"].as_str(), back["total"].as_u64()), (Some("wall"), Some(totals.run.total)));
}

fn gos_own_profiles_are_read(scratch: &Scratch) {
    go(scratch, &["run", text_of(&target_source("producers/profiled.go"))]);
    let descend = |functions: &[Function]| {
        functions.iter().find(|row| row.name == "main.descend").map(|row| (row.own, row.total))
    };
    let (run, cpu) = foreign_totals(scratch, "cpu.pprof");
    assert!(run["event"] == "cpu" && run["unit"] == "samples", "{run}");
    assert_agreement(&gos_totals(scratch, "cpu.pprof", "cpu", "ns"), &cpu, "cpu", &["main.spin", "main.descend"]);
    assert_eq!(descend(&cpu).unwrap().1, gos_totals(scratch, "cpu.pprof", "samples", "count")["main.descend"][1]);

    let (run, heap) = foreign_totals(scratch, "heap.pprof");
    assert!(run["event"] == "inuse_space" && run["unit"] == "bytes", "{run}");
    assert_agreement(&gos_totals(scratch, "heap.pprof", "alloc_space", "B"), &heap, "alloc_space", &["main.descend"]);
    assert!((6 << 20..7 << 20).contains(&descend(&heap).unwrap().0));
}

/// Every later release must find in it all that the expected files hold. It may find more.
fn version_1_opens_whole(scratch: &Scratch) {
    let recording = fixture("version-1.pb.gz");
    let stacks = ["wall", "page-faults"].map(|event| {
        report(scratch, &[&recording, "--show", event, "--frames", "all", "--lines", "--threads", "-o", "-"])
    });
    assert_eq!(stacks.concat(), read_text(fixture("version-1.folded")));
    let run = &json(&report(scratch, &[&recording, "--format", "totals.json"]))["run"];
    assert_holds(run, &json(&read_text(fixture("version-1.json"))));

    let text = report(scratch, &[&recording]);
    for fact in ["example-host", "--tag release=1", "AMD EPYC", "2026-12-25"] {
        assert!(text.contains(fact), "no {fact} in {text:.2000}");
    }
    let trace = json(&report(scratch, &[&recording, "--format", "trace.json"]));
    assert_eq!(trace["otherData"]["layout"], "timeline");
}

#[track_caller]
fn assert_holds(found: &serde_json::Value, expected: &serde_json::Value) {
    match (expected.as_object(), expected.as_array()) {
        (Some(fields), _) => fields.iter().for_each(|(key, value)| assert_holds(&found[key], value)),
        (_, Some(items)) => items.iter().enumerate().for_each(|(index, item)| assert_holds(&found[index], item)),
        _ => assert_eq!(found, expected),
    }
}

fn a_report_writes_only_what_passes_its_filters(scratch: &Scratch) {
    let (recording, filters) = (fixture("version-1.pb.gz"), ["--focus", "nap", "--no-kernel"]);
    report(scratch, &[&[&recording, "-o", "part.pb.gz"][..], &filters].concat());
    // In nanoseconds, since whole microseconds are rounded differently in a part and in the whole.
    let weights = |arguments: &[&str]| -> BTreeMap<_, _> {
        let totals = Totals::parse(&report(scratch, &[arguments, &["--format", "totals.json"]].concat()));
        let functions = totals.functions.into_iter();
        functions.map(|row| ((row.name, row.file), (row.events["wall"].own, row.events["wall"].total))).collect()
    };
    let expected = weights(&[&[&*recording][..], &filters].concat());
    assert!(expected.keys().any(|key| key.0 == "nap") && !expected.keys().any(|key| key.0 == "pack"), "{expected:?}");
    assert_eq!(weights(&["part.pb.gz"]), expected);
}

fn it_keeps_the_exact_figures_of_caller_edges(scratch: &Scratch) {
    scratch.write("job.py", "import json\nfor n in range(300): json.loads(json.dumps([[n] * 9], indent=1))");
    scratch.run_tool("/usr/bin/python3", &["-m", "cProfile", "-o", "job.prof", "job.py"]);
    report(scratch, &["job.prof", "-o", "job.pb.gz"]);
    let [direct, stored] = ["job.prof", "job.pb.gz"].map(|file| report(scratch, &[file, "--format", "callgrind"]));
    assert!(direct.contains("calls=300 "), "{direct}");
    assert_eq!(stored, direct);
}

fn a_cut_off_file_is_refused(scratch: &Scratch) {
    let packed = fs::read(fixture("version-1.pb.gz")).unwrap();
    fs::write(scratch.join("packed.pb.gz"), &packed[..packed.len() / 2]).unwrap();
    scratch.run_tool("sh", &["-c", &format!("gzip -dc {} | head -c -9 > plain.pprof", fixture("version-1.pb.gz"))]);
    for name in ["packed.pb.gz", "plain.pprof"] {
        let outcome = run(sampler(scratch).args(["report", name])).expect_status(1);
        assert!(outcome.stderr.contains(name) && outcome.stderr.contains("cut off"), "{outcome}");
    }
}
