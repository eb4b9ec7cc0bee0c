//! A stored recording with the Python package's markers, which every later release must open whole.
//!
//! Its program ran two spans `load`, a counter, an instant, and a traced `fibonacci(4)`.

use sampler_tests::{Scratch, Stacks, Test, run, sampler, test};
use serde_json::{Value, json};

use crate::recordings::fixture;

pub fn tests() -> Vec<Test> {
    vec![
        test!(version_1_opens_whole),
        test!(regions_and_awaits_open_whole),
        test!(merging_adds_calls_and_lays_markers_end_to_end),
    ]
}

fn report(scratch: &Scratch, arguments: &[&str]) -> String {
    let mut command = sampler(scratch);
    run(command.arg("report").arg(fixture("version-1-markers.pb.gz")).args(arguments)).expect_status(0).stdout
}

fn named(text: &str, list: &str, name: &str) -> Vec<Value> {
    let document: Value = serde_json::from_str(text).unwrap();
    document[list].as_array().unwrap().iter().filter(|item| item["name"] == name).cloned().collect()
}

fn version_1_opens_whole(scratch: &Scratch) {
    let stacks = Stacks::parse(&report(scratch, &["--format", "folded"]));
    stacks.assert_share("in the span", 90.0..=100.0, |stack| {
        stack.root() == "load (<span>)" && stack.has("spin (app.py)")
    });
    let totals = report(scratch, &["--format", "totals.json"]);
    assert_eq!(serde_json::from_str::<Value>(&totals).unwrap()["run"]["environment"], json!({"STAGE": "test"}));
    assert_eq!(named(&totals, "functions", "fibonacci")[0]["calls"], 9);
    let load = &named(&report(scratch, &["--traced", "--format", "totals.json"]), "functions", "load")[0];
    assert!(load["calls"] == 2 && load["total"].as_u64() > Some(200_000), "{load}");

    let trace = report(scratch, &["--format", "trace.json"]);
    let arguments =
        |name| -> Vec<_> { named(&trace, "traceEvents", name).iter().map(|event| event["args"].clone()).collect() };
    assert_eq!(arguments("load"), [json!({"shard": 0}), json!({"shard": 1})]);
    assert_eq!(arguments("loss"), [json!({"value": 0.25})]);
    assert_eq!((arguments("checkpoint").len(), arguments("fibonacci").len()), (1, 9));
}

/// Its program entered a region 3 times, 0.2 s apart. Each time a traced `fetch` ran for 20 ms and
/// awaited 100 ms, within a span `request`.
fn regions_and_awaits_open_whole(scratch: &Scratch) {
    let recording = fixture("version-1-regions.pb.gz");
    let totals = |more: &[&str]| {
        run(sampler(scratch).args(["report", &recording, "--format", "totals.json"]).args(more)).expect_status(0).stdout
    };
    let facts = |text: &str| serde_json::from_str::<Value>(text).unwrap()["run"].clone();
    let is_in = |value: &Value, range: std::ops::Range<f64>| range.contains(&value.as_f64().unwrap());
    let alone = totals(&[]);
    let run = facts(&alone);
    assert!(run["region_entries"] == 3 && is_in(&run["sampled_seconds"], 0.36..0.5), "{run}");
    assert!(is_in(&run["duration_seconds"], 0.76..0.9), "{run}");
    for name in ["fetch", "request"] {
        let row = &named(&alone, "functions", name)[0];
        assert!(is_in(&row["running_seconds"], 0.06..0.15) && is_in(&row["elapsed_seconds"], 0.36..0.5), "{row}");
    }

    // One that did not store its sampled time counts with all of its duration.
    let older = facts(&report(scratch, &["--format", "totals.json"]));
    let merged = facts(&totals(&[&fixture("version-1-markers.pb.gz")]));
    let sum = run["sampled_seconds"].as_f64().unwrap() + older["duration_seconds"].as_f64().unwrap();
    assert!(
        is_in(&merged["sampled_seconds"], sum - 1e-6..sum + 1e-6) && merged["region_entries"].is_null(),
        "{merged}"
    );
}

fn merging_adds_calls_and_lays_markers_end_to_end(scratch: &Scratch) {
    let again = fixture("version-1-markers.pb.gz");
    for view in [&[][..], &["--traced"]] {
        let totals = report(scratch, &[&[&*again, "--format", "totals.json"], view].concat());
        assert_eq!(named(&totals, "functions", "fibonacci")[0]["calls"], 18);
    }
    let spans = named(&report(scratch, &[&again, "--format", "trace.json"]), "traceEvents", "load");
    let ends = |span: &Value| {
        span["ts"].as_u64().zip(span["dur"].as_u64()).map(|(start, length)| (start, start + length)).unwrap()
    };
    assert!(spans.len() == 4 && spans.windows(2).all(|pair| ends(&pair[0]).1 <= ends(&pair[1]).0), "{spans:#?}");
}
