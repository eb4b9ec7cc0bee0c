use super::*;
use crate::subsampling::MOST_TIMED_SAMPLES;
use crate::{Function, Line, Location, Role, Stack, Thread, TimedSample};

/// Each function is a stack with a weight of 10 for the first event, and of 20 for the second.
fn profile(events: &[&str], functions: &[&str]) -> Profile {
    let mut builder = Builder::default();
    for name in functions {
        let function = builder.function(Function { name: (*name).to_owned(), ..Function::default() });
        let location = builder.location(Location { address: 0, lines: vec![Line { function, number: 0 }] });
        let stack = builder.stack(Stack { locations: vec![location], ..Stack::default() });
        let thread = builder.thread(Thread::default());
        for event in 0..events.len() as u32 {
            builder.aggregate(AggregatedSample {
                event,
                thread,
                labels: None,
                stack,
                samples: 1,
                weight: 10 + 10 * u64::from(event),
            });
        }
    }
    let events = events.iter().map(|name| Event::recorded(name, Role::Other)).collect();
    builder.finish(Profile { events, ..Profile::default() })
}

#[test]
fn events_are_matched_by_name_and_unit() {
    let merged = merge(vec![profile(&["x", "y"], &["f"]), profile(&["y", "x"], &["g", "f"])]).unwrap();
    let weights: Vec<_> =
        merged.aggregates.iter().map(|aggregate| (aggregate.event, aggregate.stack, aggregate.weight)).collect();
    assert_eq!(weights, [(0, 0, 30), (1, 0, 30), (1, 1, 10), (0, 1, 20)]);

    let mut in_bytes = profile(&["x"], &[]);
    in_bytes.events[0].unit = "bytes".to_owned();
    for other in [profile(&["y"], &[]), profile(&["x", "y"], &[]), in_bytes] {
        let reason = merge(vec![profile(&["x"], &[]), other]).unwrap_err().to_string();
        assert!(reason.contains("one measures x (count) and the other"), "{reason}");
    }
}

#[test]
fn tidying_joins_equal_stacks_and_keeps_a_stacks_events_together() {
    let mut loose = profile(&["x", "y"], &["f", "g"]);
    loose.stacks.push(loose.stacks[0].clone());
    let aggregate =
        |event, stack, weight| AggregatedSample { event, thread: 0, labels: None, stack, samples: 1, weight };
    loose.aggregates = vec![aggregate(1, 0, 1), aggregate(0, 1, 2), aggregate(0, 0, 4), aggregate(0, 2, 8)];
    loose.timeline.timed_samples = (0..4).map(|aggregate| TimedSample { time_ns: 0, aggregate, weight: 0 }).collect();
    let tidy = tidied(loose);
    let weights: Vec<_> =
        tidy.aggregates.iter().map(|aggregate| (aggregate.event, aggregate.stack, aggregate.weight)).collect();
    assert_eq!(weights, [(1, 0, 1), (0, 0, 12), (0, 1, 2)]);
    assert_eq!(
        tidy.timeline.timed_samples.iter().map(|timed_sample| timed_sample.aggregate).collect::<Vec<_>>(),
        [0, 2, 1, 1]
    );
}

#[test]
fn call_graphs_add_up_by_function() {
    let node = |function, own| Node { event: 0, function, own, total: 2 * own, calls: 3 * own, primitive_calls: own };
    let with_graph = |functions, caller: u32| {
        let (nodes, edges) = (vec![node(0, 1), node(1, 5)], vec![Edge { caller, callee: node(1 - caller, 1) }]);
        Profile { call_graph: Some(CallGraph { nodes, edges }), ..profile(&["x"], functions) }
    };
    let merged = merge(vec![with_graph(&["f", "g"], 0), with_graph(&["g", "f"], 1)]).unwrap();
    let edges = vec![Edge { caller: 0, callee: node(1, 2) }];
    assert_eq!(merged.call_graph, Some(CallGraph { nodes: vec![node(0, 6), node(1, 6)], edges }));
    assert!(merge(vec![with_graph(&["f", "g"], 0), profile(&["x"], &["f"])]).is_err());
}

#[test]
fn timelines_follow_one_another_and_stay_bounded() {
    for (each, overflows) in [(1000, false), (200_000, true)] {
        let run = |functions, started_unix_ns| {
            let mut profile = profile(&["x"], functions);
            (profile.run.started_unix_ns, profile.run.duration_seconds) = (started_unix_ns, 1.0);
            let timed_sample = |time_ns| TimedSample { time_ns, aggregate: time_ns as u32 % 2, weight: 1000 };
            profile.timeline.timed_samples = (0..each).map(timed_sample).collect();
            profile
        };
        let merged = merge(vec![run(&["late", "both"], 9), run(&["early", "both"], 5)]).unwrap();
        let timed_samples = &merged.timeline.timed_samples;
        assert_eq!(merged.timeline.overflowed, overflows);
        assert!(
            timed_samples.len() <= MOST_TIMED_SAMPLES
                && timed_samples.is_sorted_by_key(|timed_sample| timed_sample.time_ns)
        );
        for (name, second) in [("early", 0), ("both", 0), ("both", 1), ("late", 1)] {
            let is_part = |timed_sample: &&TimedSample| {
                merged.functions[timed_sample.aggregate as usize].name == name
                    && timed_sample.time_ns / 1_000_000_000 == second
            };
            let weight: u64 = timed_samples.iter().filter(is_part).map(|timed_sample| timed_sample.weight).sum();
            assert!(weight.abs_diff(each * 500) <= each * 10, "{name}: {weight}");
        }
    }
}
