//! Seeded profiles through the three formats for viewers: totals are kept, and shapes nest.

use std::collections::BTreeMap;

use regex::Regex;
use sampler_profile::view::{Options, View};
use sampler_profile::{
    AggregatedSample, Builder, CallGraph, Event, Function, Profile, Role, Stack, Thread, TimedSample,
};
use sampler_walker::mix;
use serde_json::Value;

use super::Format;

/// Weights by the frames of a stack, joined by `;`.
type Sums = BTreeMap<String, u64>;

/// Threads with and without ids whose samples overlap, leave gaps and come in any size. Times are
/// whole microseconds for even seeds.
fn random_profile(seed: u64) -> Profile {
    let mut state = seed;
    let mut below = |limit: u64| {
        state = mix(state, 0x9e37_79b9_7f4a_7c15);
        (state >> 24) % limit
    };
    let role = [Role::CpuTime, Role::Elapsed, Role::Other][seed as usize % 3];
    let events = vec![Event::recorded("first", role), Event::recorded("second", Role::Other)];
    let (mut builder, mut rest, mut time_ns) = (Builder::default(), Profile { events, ..Profile::default() }, 0);
    for _ in 0..below(200) {
        let locations =
            (0..below(6)).map(|_| builder.frame(Function { name: format!("f{}", below(4)), ..Function::default() }));
        let locations = locations.collect();
        let stack = builder.stack(Stack { locations, native_truncated: below(9) == 0, python_truncated: false });
        let tid = below(3) as u32;
        let name = format!("t{}", below(2));
        let thread = builder.thread(Thread { process_name: "p".to_owned(), name, pid: tid.min(1), tid });
        let weight = if seed.is_multiple_of(2) { 1000 * (1 + below(50)) } else { 1 + below(5000) };
        let aggregate = builder.aggregate(AggregatedSample {
            event: u32::from(below(5) == 0),
            thread,
            labels: None,
            stack,
            samples: 1,
            weight,
        });
        time_ns += below(2) * below(40_000);
        rest.timeline.timed_samples.push(TimedSample { time_ns, aggregate, weight });
    }
    match seed % 7 {
        0 => rest.timeline.timed_samples.clear(),
        1 => rest.timeline.timed_samples.truncate(rest.timeline.timed_samples.len() / 2),
        _ => {}
    }
    builder.finish(rest)
}

fn for_each_view(check: impl Fn(u64, &View<'_>)) {
    let pattern = Regex::new("f3").unwrap();
    for seed in 0..210 {
        let ignore = (seed % 5 == 0).then(|| pattern.clone());
        check(seed, &View::new(&random_profile(seed), &Options { ignore, ..Options::default() }));
    }
}

fn text(format: Format, view: &View<'_>) -> String {
    let mut bytes = Vec::new();
    format.write(view, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn json(format: Format, view: &View<'_>) -> Value {
    serde_json::from_str(&text(format, view)).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn expected(view: &View<'_>) -> Sums {
    let mut sums = Sums::new();
    for aggregate in view.profile.aggregates.iter().filter(|aggregate| aggregate.event == 0) {
        let Some(frames) = view.frames_of(aggregate) else { continue };
        let mark = view.profile.stacks[aggregate.stack as usize].native_truncated.then_some("[truncated]".into());
        let names: Vec<_> = mark.into_iter().chain(frames.iter().map(|&frame| view.display_name(frame))).collect();
        let stack = if names.is_empty() { "[no frames shown]".to_owned() } else { names.join(";") };
        *sums.entry(stack).or_default() += aggregate.weight;
    }
    sums
}

/// Each stack's own amount, from shapes in the order of a walk from the root. They must nest.
#[derive(Default)]
struct Nest {
    /// Ends and stacks.
    open: Vec<(u64, String)>,
    last_start: u64,
    own: Sums,
}

impl Nest {
    /// Gives the shape's depth.
    fn add(&mut self, name: &str, start: u64, length: u64, amount: u64) -> usize {
        assert!(length > 0 && start >= self.last_start, "{name} is empty or out of order");
        self.last_start = start;
        self.open.retain(|&(end, _)| end > start);
        let stack = self.open.last().map_or(name.to_owned(), |(end, parent)| {
            assert!(start + length <= *end, "{name} outlasts {parent}");
            *self.own.get_mut(parent).unwrap() -= amount;
            format!("{parent};{name}")
        });
        *self.own.entry(stack.clone()).or_default() += amount;
        self.open.push((start + length, stack));
        self.open.len() - 1
    }

    fn finish(mut self) -> Sums {
        self.own.retain(|_, own| *own > 0);
        self.own
    }
}

#[test]
fn speedscope_keeps_each_stacks_weight() {
    for_each_view(|seed, view| {
        let (document, mut sums) = (json(Format::SPEEDSCOPE, view), Sums::new());
        let name = |frame| document["shared"]["frames"][number(frame) as usize]["name"].as_str().unwrap();
        for profile in items(&document["profiles"]) {
            assert_eq!(number(&profile["endValue"]), items(&profile["weights"]).map(number).sum::<u64>());
            for (stack, weight) in items(&profile["samples"]).zip(items(&profile["weights"])) {
                *sums.entry(items(stack).map(name).collect::<Vec<_>>().join(";")).or_default() += number(weight);
            }
        }
        assert_eq!(sums, expected(view), "seed {seed}");
    });
}

#[test]
fn slices_nest_and_keep_each_stacks_weight() {
    for_each_view(|seed, view| {
        let (document, mut nest, mut threads) = (json(Format::TRACE, view), Nest::default(), Vec::new());
        for event in items(&document["traceEvents"]) {
            if event["name"] == "thread_name" {
                assert!(event["tid"] != 0 && !threads.contains(&event["tid"]), "seed {seed}: {event}");
                threads.push(event["tid"].clone());
                (nest.open, nest.last_start) = (Vec::new(), 0);
            } else if event["ph"] == "X" {
                let (start, length) = (number(&event["ts"]), number(&event["dur"]));
                let weight = event["args"]["weight"].as_u64().unwrap_or(length * 1000);
                nest.add(event["name"].as_str().unwrap(), start, length, weight);
            }
        }
        let (sums, wanted) = (nest.finish(), expected(view));
        if seed.is_multiple_of(2) || !view.event.is_time() {
            assert_eq!(sums, wanted, "seed {seed}");
        }
        let rounding_ns = 500 * (threads.len() as u64).max(4);
        assert!(sums.values().sum::<u64>().abs_diff(wanted.values().sum()) <= rounding_ns, "seed {seed}");
        if wanted.len() > 20 {
            assert_eq!(document["otherData"]["layout"], if seed % 7 < 2 { "aggregate" } else { "timeline" });
        }
    });
}

#[test]
fn a_flame_graphs_frames_nest_and_give_back_the_folded_stacks() {
    let shape = Regex::new(r#"data-at="(\d+) (\d+) (\d+)"><title>(.*?)&#10;"#).unwrap();
    for_each_view(|seed, view| {
        let mut nest = Nest::default();
        for (_, [depth, start, width, name]) in shape.captures_iter(&text(Format::SVG, view)).map(|all| all.extract()) {
            let width = width.parse().unwrap();
            assert_eq!(Ok(nest.add(name, start.parse().unwrap(), width, width)), depth.parse());
        }
        let line =
            |line: &str| line.rsplit_once(' ').map(|(stack, count)| (format!("all;{stack}"), count.parse().unwrap()));
        assert_eq!(nest.finish(), text(Format::FOLDED, view).lines().filter_map(line).collect(), "seed {seed}");
    });
}

#[test]
fn a_subsampled_timeline_and_an_estimate_are_called_so() {
    let (mut profile, options) = (random_profile(4), Options::default());
    let says = |profile: &Profile, word: &str| {
        let formats = [Format::SVG, Format::SPEEDSCOPE, Format::TRACE];
        formats.map(|format| text(format, &View::new(profile, &options)).to_lowercase().contains(word))
    };
    assert!(["thinned", "added up", "estimate"].iter().all(|word| says(&profile, word) == [false; 3]));
    profile.timeline.overflowed = true;
    assert_eq!(says(&profile, "(thinned timeline)"), [false, false, true]);
    assert_eq!(says(&profile, "added up"), [false, true, false]);
    (profile.timeline, profile.call_graph) = (Default::default(), Some(CallGraph::default()));
    assert_eq!(says(&profile, "estimate"), [true; 3]);
}

#[test]
fn the_largest_times_and_weights_do_not_overflow() {
    for seed in 0..21 {
        let mut profile = random_profile(seed);
        profile.timeline.overflowed = true;
        for timed_sample in profile.timeline.timed_samples.iter_mut().skip(3) {
            (timed_sample.time_ns, timed_sample.weight) = (u64::MAX, u64::MAX);
        }
        let trace = json(Format::TRACE, &View::new(&profile, &Options::default()));
        assert!(items(&trace["traceEvents"]).all(|event| event["ph"] == "M" || number(&event["dur"]) > 0));
    }
}
