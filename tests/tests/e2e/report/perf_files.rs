//! perf.data, and the text of `perf script`, against `perf report` on the same file.

use std::collections::BTreeMap;
use std::fs;

use sampler_tests::{Build, Need, Scratch, Stacks, Test, run, sampler, test};

use super::{as_folded, as_json, assert_refused, costs, report};

const NEEDS: [Need; 3] = [Need::Root, Need::Tool("gcc"), Need::Tool("perf")];

pub fn tests() -> Vec<Test> {
    let ways = [
        ("frame_pointers", "-g"),
        ("dwarf", "--call-graph=dwarf"),
        ("compressed", "--call-graph=dwarf -z"),
        ("no_call_graph", ""),
    ];
    let agreeing = ways.map(|(name, options)| {
        Test::new(format!("perf_agrees_with_{name}"), [], move |scratch| assert_agreement(scratch, options))
    });
    let others = [
        test!(a_changed_or_missing_binary_costs_only_its_names),
        test!(perfs_pipe_and_its_events_are_read),
        test!(perfs_files_compare),
        test!(a_damaged_perf_file_is_refused),
    ];
    agreeing.into_iter().chain(others).map(|test| test.needing(&NEEDS)).collect()
}

fn shell(scratch: &Scratch, line: &str) -> String {
    scratch.run_tool("sh", &["-c", line]).stdout
}

/// The program makes system calls too, so that the kernel has a share.
fn record(scratch: &Scratch, options: &str) {
    let flags: &[&str] = if options == "-g" { &["-g", "-fno-omit-frame-pointer"] } else { &["-g"] };
    Build::new(scratch, "split.c").flags(flags).compile();
    let command = "sh -c './split 600; dd if=/dev/zero of=/dev/null bs=1M count=3000'";
    shell(scratch, &format!("perf record -N -o perf.data -e cpu-clock -F 499 {options} -- {command}"));
}

fn self_shares(scratch: &Scratch, file: &str) -> BTreeMap<String, f64> {
    let totals = as_json(scratch, &[file]);
    let whole = totals["run"]["total"].as_f64().unwrap();
    costs(&totals).into_iter().map(|(name, [own, _])| (name.to_owned(), 100.0 * own as f64 / whole)).collect()
}

fn assert_agreement(scratch: &Scratch, options: &str) {
    record(scratch, options);
    shell(scratch, "perf script -i perf.data --no-inline > script");
    let theirs = shell(scratch, "perf report -i perf.data --stdio --no-children --no-inline -g none --sort symbol");
    let rows = theirs.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [share, "[.]" | "[k]", name, ..] => Some((name, share.strip_suffix('%')?.parse::<f64>().ok()?)),
        _ => None,
    });
    let rows: Vec<_> = rows.filter(|(name, share)| *share > 3.0 && !name.starts_with("0x")).collect();
    assert!(rows.len() >= 4, "{theirs}");
    // Without its debug data, the program's inlined functions count as perf counts them.
    shell(scratch, "strip --strip-debug split");
    for file in ["perf.data", "script"] {
        let ours = self_shares(scratch, file);
        assert_eq!(as_json(scratch, &[file])["run"]["event"], "cpu-clock");
        for (name, share) in &rows {
            assert!(
                ours.get(*name).is_some_and(|ours| (ours - share).abs() < 1.0),
                "{file}: {name} has {share}%: {ours:?}"
            );
        }
        let half = Stacks::parse(&as_folded(scratch, &[file])).select("half", |stack| stack.has("half"));
        half.assert_nearly_all("as whole as it was recorded", |stack| match options {
            "" => stack.is_truncated(),
            _ => stack.process == "split" && stack.has_in_order(&["main", "half"]) && !stack.is_truncated(),
        });
    }
    let summary = report(scratch, &["perf.data", "--summary"]).stdout;
    assert!(summary.lines().nth(1).is_some_and(|line| line.contains("half")), "{summary}");
    assert_eq!(
        summary.contains("--call-graph dwarf"),
        options.is_empty() || options == "-g" && summary.contains("truncated in")
    );
}

fn a_changed_or_missing_binary_costs_only_its_names(scratch: &Scratch) {
    record(scratch, "--call-graph=dwarf");
    let before = as_json(scratch, &["perf.data"]);
    assert!(report(scratch, &["perf.data", "--summary"]).stdout.contains("split.c:"));
    Build::new(scratch, "split.c").flags(&["-O0"]).compile();
    for cause in ["has changed since the recording", "No such file"] {
        let (after, outcome) = (as_json(scratch, &["perf.data"]), report(scratch, &["perf.data", "-o", "-"]));
        assert!(after["run"]["total"] == before["run"]["total"] && !costs(&after).contains_key("half"), "{after:#}");
        outcome.assert_message("warning", &["split", cause]);
        let _ = fs::remove_file(scratch.join("split"));
    }
}

fn perfs_pipe_and_its_events_are_read(scratch: &Scratch) {
    Build::new(scratch, "split.c").compile();
    shell(scratch, "perf record -N -o - -e cpu-clock/period=2000000/ -e page-faults/period=1/ -- ./split 300 > piped");
    let totals = as_json(scratch, &["piped"]);
    let counted = shell(scratch, "perf script -i piped -F event");
    let events = totals["run"]["events"].as_array().unwrap();
    for (event, name) in events.iter().zip(["cpu-clock", "page-faults"]) {
        assert!(event["name"].as_str().unwrap().starts_with(name), "{event}");
        assert_eq!(event["samples"], counted.matches(name).count(), "{event}");
    }
    assert!(events.len() == 2 && costs(&totals).contains_key("half"), "{totals:#}");
}

fn perfs_files_compare(scratch: &Scratch) {
    Build::new(scratch, "split.c").compile();
    for (side, milliseconds) in [("base", 300), ("new", 1200)] {
        scratch.folder(side);
        // The second run leaves the first as perf.data.old, which must not count.
        for _ in 0..2 {
            shell(
                scratch,
                &format!("perf record -N -o {side}/perf.data -e cpu-clock -F 499 -- ./split {milliseconds}"),
            );
        }
    }
    let outcome = run(sampler(scratch).args(["diff", "base", "new", "--fail-above", "50%"])).expect_status(3);
    assert!(outcome.stdout.starts_with("Slower overall") && outcome.stdout.contains("1 run against 1"), "{outcome}");
}

fn a_damaged_perf_file_is_refused(scratch: &Scratch) {
    record(scratch, "-g");
    let whole = fs::read(scratch.join("perf.data")).unwrap();
    for length in [8, 60, 200, whole.len() / 2, whole.len() - 200] {
        scratch.write("cut", &whole[..length]);
        assert_refused(scratch, &["cut"], &["cut off or damaged"]);
    }
    let mut unfinished = whole.clone();
    unfinished[48..56].fill(0);
    scratch.write("killed", unfinished);
    assert_refused(scratch, &["killed"], &["did not finish"]);
}
