//! The main job: a program whose time divides 50:30:20 is reported so.

use sampler_tests::{Build, Need, Process, Record, Scratch, Test, test};

pub fn tests() -> Vec<Test> {
    vec![test!(attached, Need::Root, Need::Tool("gcc"))]
}

fn attached(scratch: &Scratch) {
    let program = Build::new(scratch, "split.c").compile();
    let target = Process::ready(&mut scratch.command(program));
    let stacks = Record::new(scratch).attach(&target).stacks;
    stacks.assert_nearly_all("rooted in _start", |stack| stack.root() == "_start");
    for (name, percent) in [("half", 50.0), ("three_tenths", 30.0), ("fifth", 20.0)] {
        stacks.assert_share(name, percent - 5.0..=percent + 5.0, |stack| {
            stack.has_chain(&["main", "run_split", name])
        });
    }
}
