//! A stored recording with the Python package's markers, which every later release must open whole.
//!
//! Its program ran two spans `load`, a counter, an instant, and a traced `fibonacci(4)`.

use sampler_tests::{Scratch, Stacks, Test, run, sampler, test};
use serde_json::{Value, json};

use crate::recordings::fixture;

pub fn tests() -> Vec<Test> {
    vec![test!(version_1_opens_whole), test!(merging_adds_calls_and_lays_markers_end_to_end)]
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
    let totals = report(scratch, &["--format", "json"]);
    assert_eq!(serde_json::from_str::<Value>(&totals).unwrap()["run"]["environment"], json!({"STAGE": "test"}));
    assert_eq!(named(&totals, "functions", "fibonacci")[0]["calls"], 9);
    let load = &named(&report(scratch, &["--traced", "--format", "json"]), "functions", "load")[0];
    assert!(load["calls"] == 2 && load["total"].as_u64() > Some(200_000), "{load}");

    let trace = report(scratch, &["--format", "trace"]);
    let arguments =
        |name| -> Vec<_> { named(&trace, "traceEvents", name).iter().map(|event| event["args"].clone()).collect() };
    assert_eq!(arguments("load"), [json!({"shard": 0}), json!({"shard": 1})]);
    assert_eq!(arguments("loss"), [json!({"value": 0.25})]);
    assert_eq!((arguments("checkpoint").len(), arguments("fibonacci").len()), (1, 9));
}

fn merging_adds_calls_and_lays_markers_end_to_end(scratch: &Scratch) {
    let again = fixture("version-1-markers.pb.gz");
    for view in [&[][..], &["--traced"]] {
        let totals = report(scratch, &[&[&*again, "--format", "json"], view].concat());
        assert_eq!(named(&totals, "functions", "fibonacci")[0]["calls"], 18);
    }
    let spans = named(&report(scratch, &[&again, "--format", "trace"]), "traceEvents", "load");
    let ends = |span: &Value| {
        span["ts"].as_u64().zip(span["dur"].as_u64()).map(|(start, length)| (start, start + length)).unwrap()
    };
    assert!(spans.len() == 4 && spans.windows(2).all(|pair| ends(&pair[0]).1 <= ends(&pair[1]).0), "{spans:#?}");
}
