//! speedscope's format, against its schema and in its app.

use sampler_tests::{Record, Scratch, Test, read_text, test};
use serde::Deserialize;

use super::{CONTROL_NAME, HOSTILE_NAME, convert, drive, record_hostile, record_nothing};
use crate::fixtures::start_source;

pub fn tests() -> Vec<Test> {
    vec![test!(speedscope_has_each_thread_in_order_of_time), test!(speedscope_agrees_on_the_totals)]
}

#[derive(Debug, Deserialize)]
struct Document {
    shared: Shared,
    profiles: Vec<Profile>,
}

#[derive(Debug, Deserialize)]
struct Shared {
    frames: Vec<Frame>,
}

#[derive(Debug, Deserialize)]
struct Frame {
    name: String,
}

#[derive(Debug, Deserialize)]
struct Profile {
    name: String,
    unit: String,
    samples: Vec<Vec<usize>>,
    weights: Vec<u64>,
}

fn read(scratch: &Scratch, file: &str) -> Document {
    serde_json::from_str(&read_text(scratch.join(file))).unwrap()
}

fn speedscope_has_each_thread_in_order_of_time(scratch: &Scratch) {
    let target = start_source(scratch, "waits/shares.c", &[]);
    let totals = Record::new(scratch).args(&["--mode", "wall", "-o", "out.speedscope.json"]).attach(&target).totals;
    let Document { shared, profiles } = read(scratch, "out.speedscope.json");
    let [main, holder] = &profiles[..] else { panic!("not two threads: {profiles:?}") };
    assert_eq!(main.name, format!("shares (tid {}): wall", target.pid()));
    assert!(holder.name.starts_with("shares / holder") && holder.unit == "nanoseconds", "{holder:?}");
    let nanoseconds: u64 = profiles.iter().flat_map(|profile| &profile.weights).sum();
    assert_eq!((nanoseconds + 500) / 1000, totals.run.total);

    let has = |stack: &[usize], name: &str| stack.iter().any(|&frame| shared.frames[frame].name == name);
    let phases = ["compute", "take_a_nap"];
    for name in phases {
        let within = || main.samples.iter().zip(&main.weights).filter(|(stack, _)| has(stack, name));
        assert_eq!(within().map(|(_, weight)| weight).sum::<u64>(), totals.function(name).events["wall"].total);
        assert!(within().any(|(stack, _)| has(&stack[..1], "_start")), "not root first");
    }
    let mut order: Vec<_> =
        main.samples.iter().filter_map(|stack| phases.iter().find(|name| has(stack, name))).collect();
    order.dedup();
    assert!(order.len() >= 6, "five cycles gave {order:?}");
}

fn speedscope_agrees_on_the_totals(scratch: &Scratch) {
    let totals = record_hostile(scratch, "hostile.speedscope.json").totals;
    record_nothing(scratch, "empty.speedscope.json");
    let folded = format!("main;f;f 30\nmain;{HOSTILE_NAME};f 20\nmain;hidden 50\nmain;dropped 7\n");
    convert(scratch, &folded, &["--hide", "hidden", "--ignore", "dropped", "-o", "folded.speedscope.json"]);
    let files = ["hostile.speedscope.json", "empty.speedscope.json", "folded.speedscope.json"];
    let [hostile, empty, folded]: [Vec<Vec<String>>; 3] = drive(scratch, "speedscope.js", &files);

    let hot = hostile.iter().find(|row| row[2] == CONTROL_NAME[1]).unwrap_or_else(|| panic!("{hostile:?}"));
    let profile = &read(scratch, files[0]).profiles[0];
    let ours = totals.function(CONTROL_NAME[0]).events[&totals.run.event].total as f64;
    // Without a PMU the event is the clock.
    let (suffix, scale) = if profile.unit == "nanoseconds" { ("ms", 1e6) } else { ("", 1.0) };
    let theirs = hot[0].split(' ').next().unwrap().strip_suffix(suffix).unwrap().replace(',', "");
    assert!((theirs.parse::<f64>().unwrap() - ours / scale).abs() < 0.01, "{hot:?}, not {ours}");

    assert_eq!(empty, [["No symbols found."]]);
    let row = |name: &str| &folded.iter().find(|row| row[2] == name).unwrap_or_else(|| panic!("{folded:?}"))[..2];
    assert_eq!(folded.len(), 3);
    assert_eq!(row("main"), ["100 (100%)", "50 (50%)"]);
    assert_eq!(row("f"), ["50 (50%)", "50 (50%)"]);
    assert_eq!(row(HOSTILE_NAME), ["20 (20%)", "0 (<0.01%)"]);
    assert!(read(scratch, files[2]).profiles[0].name.ends_with("added up"));
}
