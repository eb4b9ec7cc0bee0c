//! Chrome traces, as Perfetto's trace processor reads them in vizviewer.

use std::collections::HashMap;

use sampler_tests::{Build, Need, Record, Scratch, Test, Totals, read_text, test, tools};
use serde::Deserialize;

use super::{CONTROL_NAME, HOSTILE_NAME, convert, deep_stack, drive, record_hostile, record_nothing};
use crate::fixtures::start_source;

pub fn tests() -> Vec<Test> {
    let vizviewer = Need::Other("vizviewer", || tools::folder().join("vizviewer/bin/vizviewer").exists());
    vec![test!(perfetto_keeps_every_slice_and_agrees_on_the_totals, vizviewer)]
}

#[derive(Debug, Deserialize)]
struct Trace {
    slices: Vec<Slice>,
    complaints: Vec<serde_json::Value>,
}

#[derive(Debug, Deserialize)]
struct Slice {
    id: u64,
    parent: Option<u64>,
    name: String,
    ts: u64,
    dur: u64,
    tid: u32,
    thread: String,
    process: String,
    weight: Option<u64>,
}

impl Trace {
    fn named(&self, name: &str) -> Vec<&Slice> {
        self.slices.iter().filter(|slice| slice.name == name).collect()
    }

    fn roots(&self) -> impl Iterator<Item = &Slice> {
        self.slices.iter().filter(|slice| slice.parent.is_none())
    }

    /// The names from the root to a slice.
    fn stack_of<'a>(&'a self, slice: &'a Slice) -> Vec<&'a str> {
        let by_id: HashMap<_, _> = self.slices.iter().map(|slice| (slice.id, slice)).collect();
        let upwards = std::iter::successors(Some(slice), |slice| Some(by_id[&slice.parent?]));
        let mut names: Vec<_> = upwards.map(|slice| slice.name.as_str()).collect();
        names.reverse();
        names
    }

    /// A count must be exact, and a time within the rounding of each slice to microseconds.
    #[track_caller]
    fn assert_total(&self, name: &str, totals: &Totals, our_name: &str) {
        let (slices, ours) = (self.named(name), totals.function(our_name).events[&totals.run.event].total);
        let theirs: u64 = slices.iter().map(|slice| slice.weight.unwrap_or(slice.dur)).sum();
        let rounding = slices.iter().filter(|slice| slice.weight.is_none()).count() as u64 * 1000;
        assert!(ours > 0 && theirs.abs_diff(ours) <= rounding, "{name}: {theirs}, not {ours}");
    }
}

/// Two slices that overlap without nesting.
const MISNESTED: &str = r#"{"traceEvents":[{"ph":"X","name":"a","pid":1,"tid":1,"ts":0,"dur":10},
    {"ph":"X","name":"b","pid":1,"tid":1,"ts":5,"dur":10},
    {"ph":"M","name":"thread_name","pid":1,"tid":1,"args":{"name":"t"}},
    {"ph":"M","name":"process_name","pid":1,"tid":1,"args":{"name":"p"}}]}"#;

fn perfetto_keeps_every_slice_and_agrees_on_the_totals(scratch: &Scratch) {
    let target = start_source(scratch, "waits/shares.c", &[]);
    let options = ["--mode", "wall", "-o", "wall.trace.json", "-o", "wall.trace.json.gz"];
    let (wall_totals, pid) = (Record::new(scratch).args(&options).attach(&target).totals, target.pid());
    drop(target);
    let hostile_totals = record_hostile(scratch, "hostile.trace.json").totals;
    let record = Record::new(scratch).rate("--interval", "97").args(&["-e", "page-faults", "-o", "faults.trace.json"]);
    let fault_totals = record.launch([Build::new(scratch, "counters/faults.c").compile()]).totals;
    record_nothing(scratch, "empty.trace.json");
    let folded = format!("main;b 2\nmain;{HOSTILE_NAME} 3\nmain;{} 5\n", deep_stack(3000));
    convert(scratch, &folded, &["-o", "folded.trace.json"]);
    scratch.write("misnested.json", MISNESTED);

    let plain = ["wall.trace.json", "hostile.trace.json", "faults.trace.json", "folded.trace.json", "empty.trace.json"];
    let files = [&["wall.trace.json.gz"], &plain[1..], &["misnested.json"]].concat();
    let traces: [Trace; 6] = drive(scratch, "perfetto.js", &files);
    for (trace, file) in traces.iter().zip(plain) {
        assert!(trace.complaints.is_empty(), "{file}: {:?}", trace.complaints);
        assert_eq!(trace.slices.len(), read_text(scratch.join(file)).matches(r#""ph":"X""#).count(), "{file}");
    }
    let [wall, hostile, faults, folded, empty, misnested] = &traces;
    assert!(!misnested.complaints.is_empty(), "the control went unnoticed");
    assert!(empty.slices.is_empty());

    check_wall_time(wall, &wall_totals, pid);
    hostile.assert_total(CONTROL_NAME[1], &hostile_totals, CONTROL_NAME[0]);
    assert_eq!(hostile.slices[0].process, HOSTILE_NAME[..15]);
    faults.assert_total("main", &fault_totals, "main");
    assert!(faults.slices.iter().all(|slice| slice.weight.is_some()));
    check_aggregate(folded);
}

fn check_wall_time(trace: &Trace, totals: &Totals, pid: u32) {
    let microseconds = trace.roots().map(|slice| slice.dur).sum::<u64>() / 1000;
    assert!(microseconds.abs_diff(totals.run.total) <= 2, "{microseconds} µs, not {}", totals.run.total);
    for name in ["compute", "take_a_nap", "hold_lock"] {
        trace.assert_total(name, totals, name);
    }
    let holder = trace.named("hold_lock")[0];
    assert_eq!((&*holder.process, &*holder.thread), ("shares", "holder"));
    let naps = trace.named("take_a_nap");
    assert!(naps.iter().all(|nap| nap.tid == pid));
    assert!(naps.iter().any(|nap| trace.stack_of(nap).ends_with(&["main", "take_a_nap"])));
    let computing = trace.named("compute");
    assert!((3..60).contains(&computing.len()), "five cycles in {} slices", computing.len());
    let span_ns = naps[naps.len() - 1].ts - naps[0].ts;
    assert!((500_000_000..1_200_000_000).contains(&span_ns), "a second's naps span {span_ns} ns");
}

fn check_aggregate(trace: &Trace) {
    let main = trace.named("main");
    assert_eq!((main.len(), main[0].weight, main[0].dur), (1, Some(10), 10_000_000));
    assert!(main[0].process.contains("not a timeline"), "{main:?}");
    assert_eq!(trace.named(HOSTILE_NAME)[0].weight, Some(3));
    let deep = trace.stack_of(trace.named("f2999")[0]);
    assert!(deep.starts_with(&["main", "f0", "f1"]) && deep.ends_with(&["f2998", "f2999"]), "{deep:?}");
    assert!(deep.contains(&"[frames left out]"), "{deep:?}");
}
