use super::*;
use crate::profile::thinning::MOST_MOMENTS;
use crate::profile::{Function, Line, Location, Moment, Role, Stack, Thread};

/// Each function is a stack with a weight of 10 for the first event, and of 20 for the second.
fn profile(events: &[&str], functions: &[&str]) -> Profile {
    let mut builder = Builder::default();
    for name in functions {
        let function = builder.function(Function { name: (*name).to_owned(), ..Function::default() });
        let location = builder.location(Location { address: 0, lines: vec![Line { function, number: 0 }] });
        let stack = builder.stack(Stack { locations: vec![location], ..Stack::default() });
        let thread = builder.thread(Thread::default());
        for event in 0..events.len() as u32 {
            builder.tally(Tally { event, thread, stack, samples: 1, weight: 10 + 10 * u64::from(event) });
        }
    }
    let events = events.iter().map(|name| Event::recorded(name, Role::Other)).collect();
    builder.finish(Profile { events, ..Profile::default() })
}

#[test]
fn events_are_matched_by_name_and_unit() {
    let merged = merge(vec![profile(&["x", "y"], &["f"]), profile(&["y", "x"], &["g", "f"])]).unwrap();
    let weights: Vec<_> = merged.tallies.iter().map(|tally| (tally.event, tally.stack, tally.weight)).collect();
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
    let tally = |event, stack, weight| Tally { event, thread: 0, stack, samples: 1, weight };
    loose.tallies = vec![tally(1, 0, 1), tally(0, 1, 2), tally(0, 0, 4), tally(0, 2, 8)];
    loose.timeline.moments = (0..4).map(|tally| Moment { time_ns: 0, tally, weight: 0 }).collect();
    let tidy = tidied(loose);
    let weights: Vec<_> = tidy.tallies.iter().map(|tally| (tally.event, tally.stack, tally.weight)).collect();
    assert_eq!(weights, [(1, 0, 1), (0, 0, 12), (0, 1, 2)]);
    assert_eq!(tidy.timeline.moments.iter().map(|moment| moment.tally).collect::<Vec<_>>(), [0, 2, 1, 1]);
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
            let moment = |time_ns| Moment { time_ns, tally: time_ns as u32 % 2, weight: 1000 };
            profile.timeline.moments = (0..each).map(moment).collect();
            profile
        };
        let merged = merge(vec![run(&["late", "both"], 9), run(&["early", "both"], 5)]).unwrap();
        let moments = &merged.timeline.moments;
        assert_eq!(merged.timeline.overflowed, overflows);
        assert!(moments.len() <= MOST_MOMENTS && moments.is_sorted_by_key(|moment| moment.time_ns));
        for (name, second) in [("early", 0), ("both", 0), ("both", 1), ("late", 1)] {
            let is_part = |moment: &&Moment| {
                merged.functions[moment.tally as usize].name == name && moment.time_ns / 1_000_000_000 == second
            };
            let weight: u64 = moments.iter().filter(is_part).map(|moment| moment.weight).sum();
            assert!(weight.abs_diff(each * 500) <= each * 10, "{name}: {weight}");
        }
    }
}
