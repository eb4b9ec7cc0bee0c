//! The formats that hold caller edges: pstats, Callgrind and DOT.

mod damage;
mod drawing;
mod from_python;
mod from_valgrind;
mod round_trips;
mod viewers;
mod writing;

use sampler_tests::{Outcome, Scratch, Test, read_text, run, sampler};
use serde_json::Value;
use viewers::{Figures, Graph};

pub fn tests() -> Vec<Test> {
    let topics = [
        damage::tests(),
        drawing::tests(),
        from_python::tests(),
        from_valgrind::tests(),
        round_trips::tests(),
        writing::tests(),
    ];
    topics.into_iter().flatten().collect()
}

const ROOT: &str = "[all]";
const MARKUP: &str = "</script><b>=1+1";

#[track_caller]
fn report(scratch: &Scratch, arguments: &[&str]) -> Outcome {
    run(sampler(scratch).arg("report").args(arguments)).expect_status(0)
}

/// The weights of the first event, or of that which `--show` names, by function.
#[track_caller]
fn totals(scratch: &Scratch, arguments: &[&str]) -> Graph {
    report(scratch, &[arguments, &["-o", "out.totals.json"]].concat());
    let document: Value = serde_json::from_str(&read_text(scratch.join("out.totals.json"))).unwrap();
    let event = document["run"]["event"].as_str().unwrap();
    let whole = document["run"]["events"].as_array().unwrap().iter().find(|row| row["name"] == event).unwrap();
    let mut graph = Graph { whole: whole["total"].as_f64().unwrap(), ..Graph::default() };
    for row in document["functions"].as_array().unwrap() {
        let [own, total] = ["self", "total"].map(|side| row["events"][event][side].as_f64().unwrap());
        graph.add(row["name"].as_str().unwrap(), Figures { own, total, ..Figures::default() });
    }
    graph
}

/// The sum of the folded lines that end in `tail`.
fn folded_cost(folded: &str, tail: &str) -> u64 {
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.filter(|(stack, _)| stack.ends_with(tail)).map(|(_, count)| count.parse::<u64>().unwrap()).sum()
}
