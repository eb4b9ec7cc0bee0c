//! Recording events other than the default: several at once, their weights, and their ratios.

use sampler_tests::{Build, Need, Record, Recording, Scratch, Test, Totals, read_text, run, sampler, test};

use crate::fixtures::{around, recording_tests, start_source};

const FAULTS: [(&str, f64); 2] = [("many_faults", 60_000.0), ("few_faults", 20_000.0)];

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(faults_at_a_fixed_period),
        test!(faults_at_a_changing_period),
        test!(several_events_each_have_a_column),
        test!(several_events_on_a_new_thread_per_task),
        test!(show_picks_the_event_of_folded_stacks),
        test!(modifiers_pick_user_or_kernel),
        test!(an_event_that_never_happens_says_so),
        test!(events_that_cannot_be_had_are_refused),
        test!(a_pointer_chase_has_low_ipc, Need::Pmu),
        test!(a_pointer_chase_misses_the_cache, Need::Pmu),
        test!(a_random_branch_is_mispredicted, Need::Pmu),
        test!(precise_cycles_find_the_same_functions, Need::Pmu),
    ])
}

fn record_faults(scratch: &Scratch, record: Record<'_>) -> Recording {
    record.launch([Build::new(scratch, "counters/faults.c").compile()])
}

#[track_caller]
fn assert_known_faults(totals: &Totals) {
    for (name, faults) in FAULTS {
        let counted = totals.function(name).events["page-faults"].total as f64;
        assert!((counted / faults - 1.0).abs() <= 0.05, "{name}: {counted} faults, not {faults}");
    }
}

fn faults_at_a_fixed_period(scratch: &Scratch) {
    let recording = record_faults(scratch, Record::new(scratch).rate("--interval", "97").args(&["-e", "page-faults"]));
    assert_known_faults(&recording.totals);
    let run = &recording.totals.run;
    assert_eq!((&*run.event, &*run.unit), ("page-faults", "samples"));
    // The period varies by up to 15%, and so brief a run has only two or three. The weights make up for that.
    assert!((run.total as f64 * 97.0 / 80_000.0 - 1.0).abs() < 0.15, "{run:#?}");
    let faults: u64 = recording.totals.functions.iter().map(|function| function.events["page-faults"].own).sum();
    assert!(faults.abs_diff(80_000) < 40 * 97 && run.health.expected.unwrap().abs_diff(run.total) < 40, "{run:#?}");
}

/// Each burst starts with short periods, so counting samples and not weights would favour the first.
fn faults_at_a_changing_period(scratch: &Scratch) {
    let recording = record_faults(scratch, Record::new(scratch).rate("-F", "9999").args(&["-e", "page-faults"]));
    assert_known_faults(&recording.totals);
    recording.stacks.assert_share("many_faults", around(75.0, 3.0), |stack| stack.has("many_faults"));
}

fn several_events_each_have_a_column(scratch: &Scratch) {
    let events = [
        "-e",
        "cpu-clock,page-faults/period=50/",
        "-e",
        "context-switches",
        "-o",
        "t.csv",
        "-o",
        "t.txt",
        "--sort",
        "total",
    ];
    let recording = record_faults(scratch, Record::new(scratch).rate("-F", "3999").args(&events));
    let totals = &recording.totals;
    assert_known_faults(totals);
    assert_eq!(totals.run.event, "cpu-clock");
    let names: Vec<_> = totals.run.health.events.iter().map(|event| event.name.as_str()).collect();
    assert_eq!(names, ["cpu-clock", "page-faults", "context-switches"]);

    let (faulting, computing) = (totals.function("many_faults"), totals.function("no_faults"));
    let rate = faulting.events["page-faults"].total as f64 / (faulting.events["cpu-clock"].total as f64 / 1e6);
    let derived = faulting.derived["page-faults/ms"].total.expect("enough samples");
    assert!((derived / rate - 1.0).abs() < 1e-6, "{derived}, not {rate}");
    assert!(computing.events["cpu-clock"].own > 10_000_000, "{computing:#?}");
    assert_eq!((computing.events["page-faults"].total, computing.derived["page-faults/ms"].total), (0, None));

    let mut table = csv::Reader::from_path(scratch.join("t.csv")).unwrap();
    let titles = table.headers().unwrap().clone();
    let row = table.records().map(Result::unwrap).find(|row| &row[0] == "many_faults").unwrap();
    let cell = |title| &row[titles.iter().position(|known| known == title).expect(title)];
    assert_eq!(cell("page-faults total"), faulting.events["page-faults"].total.to_string());
    assert_eq!((cell("page-faults/ms total"), cell("context-switches/ms self")), (&*format!("{derived:.2}"), ""));
    let text = read_text(scratch.join("t.txt"));
    let line = text.lines().find(|line| line.contains("many_faults")).unwrap();
    assert!(text.contains("page-faults/ms") && line.contains(&format!(" {} ", cell("page-faults total"))), "{text}");
}

/// The thread inherits its events, and must still tell them apart.
fn several_events_on_a_new_thread_per_task(scratch: &Scratch) {
    let target = start_source(scratch, "counters/faults.c", &["thread"]);
    let record = Record::new(scratch).args(&["--per-task", "-e", "cpu-clock", "-e", "page-faults/period=50/"]);
    assert_known_faults(&record.attach_and_cue(&target).totals);
}

fn show_picks_the_event_of_folded_stacks(scratch: &Scratch) {
    let record =
        Record::new(scratch).args(&["-e", "cpu-clock", "-e", "page-faults/period=50/", "--show", "page-faults"]);
    let stacks = record_faults(scratch, record).stacks;
    stacks.assert_share("many_faults", around(75.0, 2.0), |stack| stack.has_chain(&["work", "many_faults"]));
    stacks.assert_none("no_faults", |stack| stack.has("no_faults"));
}

fn modifiers_pick_user_or_kernel(scratch: &Scratch) {
    for (event, in_kernel) in [("cpu-clock:u", false), ("cpu-clock:k", true)] {
        let recording = record_faults(scratch, Record::new(scratch).args(&["-e", event]));
        recording.stacks.assert_all(event, |stack| stack.is_in_kernel() == in_kernel);
        assert!(!recording.outcome.stderr.contains("expected samples"), "{}", recording.outcome.stderr);
    }
}

fn an_event_that_never_happens_says_so(scratch: &Scratch) {
    let recording = Record::new(scratch).args(&["-e", "alignment-faults"]).launch(["true"]);
    assert!(recording.outcome.stderr.contains("no samples of alignment-faults"), "{}", recording.outcome.stderr);
}

fn events_that_cannot_be_had_are_refused(scratch: &Scratch) {
    let nine = "cpu-clock,task-clock,page-faults,cs,migrations,minor-faults,major-faults,page-faults:u,page-faults:k";
    let mut cases: Vec<(Vec<&str>, &str)> = vec![
        (vec!["-e", "page-fualts"], "page-faults"),
        (vec!["-e", nine], "at most 8"),
        (vec!["-e", "page-faults", "--show", "cycles"], "give one of page-faults"),
        (vec!["-e", "cs/period=1/", "-e", "cs/period=2/"], "given twice"),
        (vec!["-e", "cpu-clock", "-c", "100"], "/period=N/"),
    ];
    if !Need::Pmu.is_met() {
        cases.extend([(vec!["-e", "cycles"], "PMU"), (vec!["--preset", "ipc"], "PMU")]);
    }
    for (arguments, hint) in cases {
        let outcome = run(sampler(scratch).args(&arguments).args(["-o", "out.folded", "--", "touch", "ran"]));
        let is_one_line = outcome.stderr.lines().count() == 1 && outcome.stderr.contains(hint);
        assert!(is_one_line, "{arguments:?}: {}", outcome.stderr);
        outcome.expect_status(2);
        assert!(!scratch.join("ran").exists() && !scratch.join("out.folded").exists(), "{arguments:?}");
    }
}

fn record_hardware(scratch: &Scratch, options: &[&str]) -> Totals {
    Record::new(scratch).args(options).launch([Build::new(scratch, "counters/hardware.c").compile()]).totals
}

fn a_pointer_chase_has_low_ipc(scratch: &Scratch) {
    // At a fixed rate the chase would have too few instructions' worth of samples.
    let totals = record_hardware(scratch, &["-e", "cycles/period=1000003/,instructions/period=200003/"]);
    let [chase, arithmetic] =
        ["pointer_chase", "arithmetic"].map(|name| totals.function(name).derived["ipc"].own.expect("enough samples"));
    assert!(4.0 * chase < arithmetic, "IPC {chase} in the chase, and {arithmetic} in arithmetic");
}

fn assert_more_misses(scratch: &Scratch, event: &str, [worse, better]: [&str; 2]) {
    let totals = record_hardware(scratch, &["-e", "cycles", "-e", &format!("{event}/period=10007/")]);
    let [many, few] = [worse, better].map(|name| totals.function(name).events[event].total);
    assert!(many > 10 * few.max(10_007), "{event}: {many} in {worse}, and {few} in {better}");
}

fn a_pointer_chase_misses_the_cache(scratch: &Scratch) {
    assert_more_misses(scratch, "cache-misses", ["pointer_chase", "arithmetic"]);
}

fn a_random_branch_is_mispredicted(scratch: &Scratch) {
    assert_more_misses(scratch, "branch-misses", ["random_branch", "sorted_branch"]);
}

/// Where precision is not offered, as in most guests, it must step down and still record.
fn precise_cycles_find_the_same_functions(scratch: &Scratch) {
    let totals = record_hardware(scratch, &["-e", "cycles:pp"]);
    assert!(totals.function("pointer_chase").own > totals.run.total / 10, "{:#?}", totals.run);
}
