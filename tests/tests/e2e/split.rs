//! The main job: a program whose time divides 50:30:20 is reported so, and nothing else is.

use sampler_tests::{Need, Record, Scratch, Test, test};

use crate::fixtures::{assert_split, assert_worker, build_split, build_worker, recording_tests, start, start_split};

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(attached_and_walked_in_the_kernel),
        test!(launched),
        test!(a_busy_bystander_does_not_appear),
        test!(two_pids),
        test!(the_default_event_is_cycles_or_says_why_not),
        test!(cycles_are_sampled_at_the_interval, Need::Pmu),
    ])
}

fn attached_and_walked_in_the_kernel(scratch: &Scratch) {
    let target = start_split(scratch);
    let recording = Record::new(scratch).seconds(5.0).attach(&target);
    assert_split(&recording.stacks);
    let health = recording.totals.run.health;
    assert!(
        health.walked_in_kernel * 100 >= health.taken * 95,
        "under 95% of the walks were finished in the kernel: {health:#?}"
    );
    assert!(target.is_running(), "the recording ended the target");
}

fn launched(scratch: &Scratch) {
    build_split(scratch);
    let stacks = Record::new(scratch).launch(["./split", "1500"]).stacks;
    assert_split(&stacks);
    stacks.assert_nearly_all("named after the program", |stack| stack.process == "split");
}

fn a_busy_bystander_does_not_appear(scratch: &Scratch) {
    let _bystander = start(scratch, &build_worker(scratch, "bystander"), &["1e9"]);
    let stacks = Record::new(scratch).attach(&start_split(scratch)).stacks;
    stacks.assert_all("from the target", |stack| stack.process == "split" && !stack.has("bystander_work"));
}

fn two_pids(scratch: &Scratch) {
    let names = ["first", "second"];
    let targets = names.map(|name| start(scratch, &build_worker(scratch, name), &["1e9"]));
    let pids = format!("{},{}", targets[0].pid(), targets[1].pid());
    let record = Record::new(scratch).args(&["-p", &pids]).seconds(1.0);
    let stacks = record.start().finish().stacks;
    for name in names {
        assert_worker(&stacks, name);
    }
}

fn the_default_event_is_cycles_or_says_why_not(scratch: &Scratch) {
    let recording = Record::new(scratch).attach(&start_split(scratch));
    let run = &recording.totals.run;
    assert_eq!(run.unit, "samples");
    if Need::Pmu.is_met() {
        assert_eq!(run.event, "cycles");
    } else {
        assert_eq!(run.event, "cpu-clock");
        recording.outcome.assert_message("note", &["cycles", "clock"]);
    }
}

fn cycles_are_sampled_at_the_interval(scratch: &Scratch) {
    build_split(scratch);
    let record = Record::new(scratch).rate("--interval", "1e6");
    let recording = record.launch(["./split", "1000"]);
    assert_eq!(recording.totals.run.event, "cycles");
    assert_split(&recording.stacks);
}
