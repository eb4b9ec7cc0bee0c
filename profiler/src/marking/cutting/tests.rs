use std::collections::BTreeMap;

use sampler_profile::{AggregatedSample, Builder, Function, Role, Run, Stack, Thread, TimedSample};

use super::*;

const SECOND: u64 = 1_000_000_000;
const PERIOD_NS: u64 = 50_000;
const MAIN: u32 = 1;
const CHILD: u32 = 2;

fn events() -> Vec<Event> {
    vec![Event::recorded("cpu-clock", Role::CpuTime)]
}

/// One second in which each process is sampled in each period, half a period from its edges.
fn window(second: u64) -> Profile {
    let (mut builder, mut timed_samples) = (Builder::default(), Vec::new());
    for (name, tid) in [("main", MAIN), ("child", CHILD)] {
        let frame = builder.frame(Function { name: name.to_owned(), ..Function::default() });
        let stack = builder.stack(Stack { locations: vec![frame], ..Stack::default() });
        let thread = builder.thread(Thread { pid: tid, tid, ..Thread::default() });
        for index in 0..SECOND / PERIOD_NS {
            let aggregate = builder.aggregate(AggregatedSample {
                event: 0,
                thread,
                labels: None,
                stack,
                samples: 1,
                weight: PERIOD_NS / 2,
            });
            timed_samples.push(TimedSample { time_ns: index * PERIOD_NS, aggregate, weight: PERIOD_NS / 2 });
        }
    }
    let run = Run { started_monotonic_ns: second * SECOND, duration_seconds: 1.0, ..Run::default() };
    let timeline = Timeline { timed_samples, ..Timeline::default() };
    builder.finish(Profile { run, events: events(), timeline, ..Profile::default() })
}

fn send(collector: &mut Collector, pid: u32, records: &[(&str, u64, &str)]) {
    let record = |&(kind, time_ms, name): &_| serde_json::json!([kind, pid, 0, time_ms * 1_000_000u64, name]);
    let batch = serde_json::to_vec(&Vec::from_iter(records.iter().map(record))).unwrap();
    collector.add_batch(&batch, pid, pid == MAIN);
}

/// By the names of the stack's frames.
fn milliseconds(profile: &Profile) -> BTreeMap<String, f64> {
    let name = |&location: &u32| {
        profile.functions[profile.locations[location as usize].lines[0].function as usize].name.as_str()
    };
    let row = |aggregate: &AggregatedSample| {
        let names = Vec::from_iter(profile.stacks[aggregate.stack as usize].locations.iter().map(name));
        (names.join(";"), (aggregate.samples * PERIOD_NS) as f64 / 1e6)
    };
    profile.aggregates.iter().map(row).collect()
}

#[test]
fn records_that_are_held_back_cost_no_sample_and_no_growing_memory() {
    // With room for one marker, no span is left on the timeline.
    let (mut collector, mut cut) = (Collector::new(1, 0), RegionProfile::new(events()));
    for second in 1..30 {
        match second {
            1 => send(&mut collector, MAIN, &[("T", 1100, "")]),
            // What follows a sent record by under half a second comes only with the next one.
            12 => send(&mut collector, MAIN, &[("+", 1200, ""), ("B", 1300, "long"), ("E", 12_500, "long")]),
            20 => send(&mut collector, MAIN, &[("-", 12_700, ""), ("T", 20_000, "")]),
            _ => {}
        }
        send(&mut collector, CHILD, &[("B", second * 1000 + 400, "job"), ("E", second * 1000 + 401, "job")]);
        cut.add_window(window(second), &mut collector);
        assert!(cut.waiting.len() <= 3, "{} windows wait at {second} s", cut.waiting.len());
    }
    send(&mut collector, MAIN, &[("+", 20_100, ""), ("(", 20_200, ""), (")", 30_250, ""), ("-", 30_500, "")]);
    let profile = cut.finish([window(30)].into_iter(), collector, 31 * SECOND);
    let expected = [("child", 21_878.0), ("job;child", 22.0), ("long;main", 11_200.0), ("main", 650.0)];
    assert_eq!(milliseconds(&profile), expected.map(|(stack, time)| (stack.to_owned(), time)).into());
    assert!(profile.timeline.overflowed && profile.timeline.timed_samples.len() <= 1 << 18);
}

#[test]
fn a_window_that_was_subsampled_keeps_its_sums() {
    let (mut collector, mut subsampled) = (Collector::new(1, 0), window(1));
    send(&mut collector, MAIN, &[("+", 1000, ""), ("-", 2000, "")]);
    subsampled.timeline.timed_samples.truncate(7);
    let profile = RegionProfile::new(events()).finish([subsampled].into_iter(), collector, 2 * SECOND);
    assert_eq!(Vec::from_iter(milliseconds(&profile).into_values()), [1000.0; 2]);
}
