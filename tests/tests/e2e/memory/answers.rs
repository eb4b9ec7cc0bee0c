//! What the summary, the windows, the comparison and each format make of bytes.

use std::collections::BTreeMap;
use std::fs;

use sampler_tests::{Need, Process, Scratch, Stacks, Test, Totals, run, sampler, test};
use serde_json::Value;

use super::{MIB, build, findings, record, report, report_as_json, start_steady};
use crate::windows::stand_in::StandIn;

pub fn tests() -> Vec<Test> {
    vec![
        test!(what_keeps_growing_comes_first_with_its_rate),
        test!(growth_that_no_probe_sees_is_called_unexplained),
        test!(windows_merge_to_what_is_held_at_the_end),
        test!(the_gate_fails_a_larger_leak),
        test!(each_format_has_the_bytes),
        test!(a_push_has_the_sample_types_of_a_heap_profile, Need::Tool("go")),
    ]
}

fn record_steady(scratch: &Scratch, arguments: &[&str]) -> String {
    let target = start_steady(scratch, arguments);
    record(scratch).seconds(1.5).attach_and_cue(&target).outcome.stderr
}

fn what_keeps_growing_comes_first_with_its_rate(scratch: &Scratch) {
    let summary = record_steady(scratch, &["leak", "256"]);
    let findings = findings(scratch);
    let lines: Vec<_> = findings.iter().filter(|finding| finding["kind"] == "line").collect();
    // The buffer that is always being replaced is none of them.
    assert_eq!(Vec::from_iter(lines.iter().map(|line| &line["name"])), ["leak", "append", "fill_cache"], "{summary}");
    for (line, expected) in lines.iter().zip([25.0, 12.5, 0.0]) {
        let rate = line["bytes_per_second"].as_f64().unwrap_or(0.0) / MIB;
        assert!((rate - expected).abs() <= 0.15 * expected, "{rate} MiB a second: {summary}");
    }
    assert!(summary.contains("never written to"), "{summary}");
}

fn growth_that_no_probe_sees_is_called_unexplained(scratch: &Scratch) {
    let summary = record_steady(scratch, &["hidden", "512"]);
    let finding = findings(scratch).into_iter().find(|finding| finding["kind"] == "unexplained");
    let grown = finding.unwrap_or_else(|| panic!("{summary}"))["bytes"].as_f64().unwrap() / MIB;
    assert!((50.0..90.0).contains(&grown), "{summary}");
}

fn windows_merge_to_what_is_held_at_the_end(scratch: &Scratch) {
    let target = start_steady(scratch, &["leak", "256"]);
    let options = ["--mode", "memory", "--every", "1s", "--duration", "2.5", "-o", "windows", "--pid"];
    let recorder = Process::spawn(sampler(scratch).args(options).arg(target.pid().to_string()));
    recorder.stderr_line("Recording ");
    target.cue();
    recorder.finish().expect_status(0);

    let totals_of = |input: &str| Totals::parse(&report(scratch, &[input, "--format", "totals.json"]));
    let bytes = |totals: &Totals, name, event| totals.function(name).events[event].total;
    let paths = fs::read_dir(scratch.join("windows")).unwrap().map(|entry| entry.unwrap().path().display().to_string());
    let mut paths: Vec<_> = paths.filter(|path| path.ends_with(".pb.gz")).collect();
    paths.sort();
    let (last, merged) = (totals_of(paths.last().unwrap()), totals_of("windows"));
    assert!(paths.len() >= 3, "{paths:?}");
    for totals in [&last, &merged] {
        assert_eq!([bytes(totals, "fill_cache", "retained"), bytes(totals, "fill_cache", "peak")], [64 << 20; 2]);
        assert_eq!(bytes(totals, "leak", "retained"), bytes(&merged, "leak", "allocated"));
    }
    assert_eq!([&last, &merged].map(|totals| bytes(totals, "fill_cache", "allocated")), [0, 64 << 20]);
    assert_eq!(bytes(&merged, "replace_buffer", "retained"), 0);
}

fn the_gate_fails_a_larger_leak(scratch: &Scratch) {
    for (name, kibibytes) in [("base", "256"), ("new", "1024")] {
        record_steady(scratch, &["grow", kibibytes]);
        fs::rename(scratch.join("run.pb.gz"), scratch.join(format!("{name}.pb.gz"))).unwrap();
    }
    let diff = |sides: [&str; 2]| run(sampler(scratch).arg("diff").args(sides).args(["--fail-above", "10"]));
    let failed = diff(["base.pb.gz", "new.pb.gz"]).expect_status(3);
    assert!(failed.stdout.contains("Larger overall") && failed.stdout.contains(" MiB"), "{failed}");
    assert!(failed.stdout.contains("leak: larger") && !failed.stdout.contains("slower"), "{failed}");
    diff(["new.pb.gz", "base.pb.gz"]).expect_status(0);
}

fn each_format_has_the_bytes(scratch: &Scratch) {
    let whole = record(scratch).launch([build(scratch, "sizes.c")]).stacks.total();
    let as_format =
        |format, more: &[&str]| report(scratch, &[&["run.pb.gz", "--format", format, "-o", "-"], more].concat());
    assert_eq!(Stacks::parse(&as_format("folded", &["--show", "peak"])).count(|stack| stack.has("spike")), 64 << 20);
    let mapped = Stacks::parse(&as_format("folded", &["--where", "allocator=mmap"]));
    assert_eq!(mapped.count(|stack| !stack.has("pthread_create")), 36 << 20);
    let speedscope: Value = serde_json::from_str(&as_format("speedscope.json", &[])).unwrap();
    assert_eq!(speedscope["profiles"][0]["unit"], "bytes");
    for format in ["svg", "md"] {
        assert!(as_format(format, &[]).contains("104 MiB"), "{format}");
    }
    for format in ["txt", "csv", "callgrind"] {
        assert!(as_format(format, &[]).contains(&(40 << 20).to_string()), "{format}");
    }
    for name in ["again.speedscope.json", "again.pstats", "again.pb.gz"] {
        report(scratch, &["run.pb.gz", "-o", name]);
        assert_eq!(report_as_json(scratch, name)["run"]["total"], whole, "{name}");
    }
}

fn a_push_has_the_sample_types_of_a_heap_profile(scratch: &Scratch) {
    // It keeps 64 MiB, and otherwise only replaces a buffer of 8 MiB.
    let (target, server) = (start_steady(scratch, &["leak", "0"]), StandIn::accepting());
    let options = ["--mode", "memory", "--every", "1h", "--duration", "1", "--push", &server.url, "--pid"];
    let mut command = sampler(scratch);
    command.env("XDG_STATE_HOME", scratch.join("state")).args(options).arg(target.pid().to_string());
    let recorder = Process::spawn(&mut command);
    recorder.stderr_line("Recording ");
    target.cue();
    recorder.finish().expect_status(0);
    let mebibytes = server
        .requests()
        .iter()
        .map(|request| request.total(scratch))
        .map(|(kind, bytes)| (kind, bytes >> 20))
        .collect::<BTreeMap<_, _>>();
    assert_eq!(Vec::from_iter(mebibytes.keys()), ["alloc_space/bytes", "inuse_space/bytes"]);
    assert!(mebibytes["inuse_space/bytes"] == 64 && mebibytes["alloc_space/bytes"] > 64 + 8, "{mebibytes:?}");
}
