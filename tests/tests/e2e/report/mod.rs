//! `sampler report`: what it reads, how it merges, and what it prints.

mod json_files;
mod memory;
mod merging;
mod options;
mod perf_files;
mod producers;
mod refusals;
mod saved_forms;
mod text;

use std::collections::BTreeMap;

use sampler_tests::{Outcome, Scratch, Test, run, sampler};
use serde_json::Value;

/// Already in the order in which it is written.
const CLEAN: &str = "\
app;[truncated];parse (shop/util.py) 4
app;_start;main;<module> (app.py);größe (app.py) 25
app;_start;main;<module> (app.py);parse (shop/util.py);read;vfs_read_[k] 70
app;_start;main;[libz.so.1+0x1a40] 1
";

pub fn tests() -> Vec<Test> {
    let topics = [
        json_files::tests(),
        perf_files::tests(),
        memory::tests(),
        merging::tests(),
        options::tests(),
        producers::tests(),
        refusals::tests(),
        saved_forms::tests(),
        text::tests(),
    ];
    topics.into_iter().flatten().collect()
}

#[track_caller]
fn report(scratch: &Scratch, arguments: &[&str]) -> Outcome {
    run(sampler(scratch).arg("report").args(arguments)).expect_status(0)
}

/// Requires one line of error that holds all of `facts`, and no output.
#[track_caller]
fn assert_refused(scratch: &Scratch, arguments: &[&str], facts: &[&str]) {
    let outcome = run(sampler(scratch).arg("report").args(arguments)).expect_status(1);
    outcome.assert_message("error", facts);
    assert!(outcome.stdout.is_empty() && outcome.stderr.lines().count() == 1, "{outcome}");
}

#[track_caller]
fn as_folded(scratch: &Scratch, arguments: &[&str]) -> String {
    report(scratch, &[arguments, &["-o", "-"]].concat()).stdout
}

#[track_caller]
fn as_json(scratch: &Scratch, arguments: &[&str]) -> Value {
    serde_json::from_str(&report(scratch, &[arguments, &["--format", "totals.json"]].concat()).stdout).expect("JSON")
}

/// Self and total, by name.
fn costs(totals: &Value) -> BTreeMap<&str, [u64; 2]> {
    let mut costs = BTreeMap::<_, [u64; 2]>::new();
    for row in totals["functions"].as_array().unwrap() {
        let [own, total] = costs.entry(row["name"].as_str().unwrap()).or_default();
        *own += row["self"].as_u64().unwrap();
        *total += row["total"].as_u64().unwrap();
    }
    costs
}

#[track_caller]
fn function<'a>(totals: &'a Value, name: &str) -> &'a Value {
    let found = totals["functions"].as_array().unwrap().iter().find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {totals:#}"))
}

fn gzipped(scratch: &Scratch, contents: impl AsRef<[u8]>) -> Vec<u8> {
    scratch.write("to-pack", contents);
    scratch.run_tool("gzip", &["--force", "to-pack"]);
    std::fs::read(scratch.join("to-pack.gz")).unwrap()
}
