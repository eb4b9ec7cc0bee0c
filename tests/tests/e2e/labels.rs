//! Samples have labels, which `--where` filters by and `--by` splits by.

use sampler_tests::{
    Need, Outcome, Record, Scratch, Stack, Stacks, Test, read_text, run, sampler, target_source, test, text_of, tools,
};

use crate::fixtures::around;
use crate::recordings::{fixture, go};

pub fn tests() -> Vec<Test> {
    let recording = [Need::Root, Need::Python("3.12")];
    vec![
        test!(threads_and_processes_are_told_apart).needing(&recording),
        test!(a_recording_keeps_what_its_views_leave_out).needing(&recording),
        test!(windows_are_split_before_they_are_added_up).needing(&recording),
        test!(a_go_programs_labels_are_kept, Need::Tool("go")),
        test!(spans_of_version_1_are_labels),
        test!(a_truncated_stack_stays_below_its_value),
        test!(a_label_that_is_not_there_is_explained),
    ]
}

fn report(scratch: &Scratch, arguments: &[&str]) -> Outcome {
    run(sampler(scratch).arg("report").args(arguments)).expect_status(0)
}

fn folded(scratch: &Scratch, arguments: &[&str]) -> Stacks {
    Stacks::parse(&report(scratch, &[arguments, &["-o", "-"]].concat()).stdout)
}

fn program() -> [String; 2] {
    [tools::python("3.12"), target_source("python/labelled.py")].map(|path| text_of(&path).to_owned())
}

fn threads_and_processes_are_told_apart(scratch: &Scratch) {
    Record::new(scratch).args(&["-o", "run.pb.gz"]).launch(program());
    let spinning = |more: &[&str]| folded(scratch, &[&["run.pb.gz", "--focus", "^spin$"], more].concat());
    let by_thread = spinning(&["--by", "thread", "--frames", "python"]);
    by_thread.assert_share("heavy", around(50.0, 6.0), |stack| stack.root() == "[thread=heavy]");
    by_thread.assert_share("light", around(16.7, 5.0), |stack| stack.root() == "[thread=light]");

    let child = format!("pid={}", read_text(scratch.join("child.pid")));
    let in_child = |stack: &Stack| stack.mentions("in_child");
    let of_child = spinning(&["--where", &child]);
    of_child.assert_all("in the child", in_child);
    assert_eq!(of_child.total(), spinning(&[]).count(in_child));

    // Values of one key are alternatives, and every key must hold.
    let either = spinning(&["--where", "thread=heavy", "--where", "thread=light"]);
    assert_eq!(either.total(), spinning(&[]).total() - of_child.total());
    assert_eq!(spinning(&["--where", "thread=heavy", "--where", &child]).total(), 0);

    // The values come first in a table, however few rows it has.
    let table = report(scratch, &["run.pb.gz", "--by", "thread", "--top", "3"]).stdout;
    let rows: Vec<_> = table.lines().skip_while(|line| !line.ends_with("function")).skip(1).collect();
    assert!(rows.len() == 6 && rows[0].ends_with("[thread=heavy]") && !rows[3].contains("[thread="), "{table}");

    let formats = ["html", "svg", "speedscope.json", "trace.json", "pstats", "callgrind", "dot", "csv"];
    for format in formats {
        report(scratch, &["run.pb.gz", "--by", "thread", "-o", &format!("out.{format}")]);
        let bytes = std::fs::read(scratch.join(format!("out.{format}"))).unwrap();
        assert!(format == "html" || String::from_utf8_lossy(&bytes).contains("thread=heavy"), "{format}");
    }
}

fn a_recording_keeps_what_its_views_leave_out(scratch: &Scratch) {
    let options = ["--where", "thread=light", "--by", "tid", "-o", "run.pb.gz"];
    let shown = Record::new(scratch).args(&options).launch(program()).stacks;
    shown.assert_all("split", |stack| stack.root().starts_with("[tid="));
    let whole = folded(scratch, &["run.pb.gz"]);
    whole.assert_none("split", |stack| stack.mentions("[tid="));
    assert!(whole.total() > 4 * shown.total(), "{} of {}", shown.total(), whole.total());

    report(scratch, &["run.pb.gz", "--where", "thread=light", "--by", "tid", "-o", "part.pb.gz", "-o", "part.txt"]);
    let part = folded(scratch, &["part.pb.gz"]);
    part.assert_none("split", |stack| stack.mentions("[tid="));
    assert!(part.total().abs_diff(shown.total()) <= shown.total() / 6, "{} and {}", part.total(), shown.total());
}

fn windows_are_split_before_they_are_added_up(scratch: &Scratch) {
    let options = ["--every", "1s", "-o", "windows", "--by", "thread", "--where", "thread=heavy", "--"];
    let summary = run(sampler(scratch).args(options).args(program())).expect_status(0).stderr;
    let row = summary.lines().find(|line| line.contains("[thread=")).unwrap_or_default();
    assert!(row.ends_with("100.0  [thread=heavy]"), "{summary}");
}

fn a_go_programs_labels_are_kept(scratch: &Scratch) {
    go(scratch, &["run", text_of(&target_source("producers/labelled.go"))]);
    report(scratch, &["cpu.pprof", "-o", "ours.pb.gz"]);
    let [theirs, ours] = ["cpu.pprof", "ours.pb.gz"].map(|file| go(scratch, &["tool", "pprof", "-tags", file]));
    assert!(theirs.contains("/cart=1") && ours == theirs, "{ours}\n{theirs}");

    let totals = report(scratch, &["ours.pb.gz", "--by", "route", "--format", "csv"]).stdout;
    for route in ["/search", "/cart=1"] {
        let focus = format!("-tagfocus=route=^{route}$");
        let top =
            go(scratch, &["tool", "pprof", "-top", "-nodefraction=0", "-sample_index=samples", &focus, "cpu.pprof"]);
        let samples = top.split("accounting for ").nth(1).and_then(|rest| rest.split(',').next()?.parse().ok());
        let row = totals.lines().find(|row| row.starts_with(&format!("[route={route}],")));
        assert_eq!(row.and_then(|row| row.split(',').nth(5)?.parse().ok()), samples, "{totals}{top}");
        assert_eq!(Some(folded(scratch, &["cpu.pprof", "--where", &format!("route={route}")]).total()), samples);
    }
}

/// That recording has its spans only as frames.
fn spans_of_version_1_are_labels(scratch: &Scratch) {
    let recording = fixture("version-1-regions.pb.gz");
    let in_span = folded(scratch, &[&recording]).count(|stack| stack.mentions("request (<span>)"));
    assert!(in_span > 0 && folded(scratch, &[&recording, "--where", "span=request"]).total() == in_span);
    assert_eq!(folded(scratch, &[&recording, "--by", "span"]).count(|stack| stack.has("[span=request]")), in_span);
}

fn a_truncated_stack_stays_below_its_value(scratch: &Scratch) {
    scratch.write("in.folded", "app;[truncated];parse 4\napp;_start;main 6\n");
    let stacks = report(scratch, &["in.folded", "--by", "process", "-o", "-"]).stdout;
    assert_eq!(stacks, "app;[process=app];[truncated];parse 4\napp;[process=app];_start;main 6\n");
}

fn a_label_that_is_not_there_is_explained(scratch: &Scratch) {
    scratch.write("in.folded", "app;_start;main 6\n");
    let by_rank = report(scratch, &["in.folded", "--by", "rank", "-o", "-"]);
    by_rank.assert_message("warning", &["rank", "its labels are process"]);
    assert_eq!(by_rank.stdout, "app;_start;main 6\n");
    report(scratch, &["in.folded", "--where", "process=ap"]).assert_message("warning", &["process=ap", "are app"]);
    let no_value = run(sampler(scratch).args(["report", "in.folded", "--where", "process"])).expect_status(2);
    no_value.assert_message("error", &["KEY=VALUE"]);
}
