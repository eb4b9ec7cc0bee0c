//! `sampler bench`.

mod counting;
mod gate;
mod python;
mod runs;
mod stopping;

use std::fs;

use sampler_tests::{Outcome, Scratch, Stacks, Test, read_text, run, sampler};
use serde_json::Value;

pub fn tests() -> Vec<Test> {
    [runs::tests(), gate::tests(), stopping::tests(), counting::tests(), python::tests()]
        .into_iter()
        .flatten()
        .collect()
}

fn bench(scratch: &Scratch, arguments: &[&str]) -> Outcome {
    run(sampler(scratch).arg("bench").args(arguments))
}

fn names_in(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(scratch.join(folder)).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn stacks_of(scratch: &Scratch, path: &str) -> Stacks {
    Stacks::parse(&run(sampler(scratch).args(["report", path, "-o", "-"])).expect_status(0).stdout)
}

fn json(scratch: &Scratch, name: &str) -> Value {
    serde_json::from_str(&read_text(scratch.join(name))).unwrap()
}
