//! Reads V8's `.cpuprofile`, which Node, Deno and Chrome write: a call tree, and the node of each sample.

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use rustc_hash::{FxHashMap, FxHashSet};
use sampler_profile::graph::share;
use sampler_profile::{AggregatedSample, Builder, Event, Function, Line, Location, Profile, Role, Run, Stack, Thread};
use serde::Deserialize;

use crate::format::Reader;
use crate::input::budget::FrameBudget;
use crate::input::json;
use crate::limits::DEEPEST_STACK;

pub const READER: Reader = Reader { is_text: true, recognizes, read };

/// Times are in microseconds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    nodes: Vec<Node>,
    start_time: f64,
    end_time: f64,
    #[serde(default)]
    samples: Vec<i64>,
    #[serde(default)]
    time_deltas: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    id: i64,
    call_frame: CallFrame,
    #[serde(default)]
    children: Vec<i64>,
    parent: Option<i64>,
    #[serde(default)]
    hit_count: u64,
    /// How its own samples lie on its lines.
    #[serde(default)]
    position_ticks: Vec<Ticks>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame {
    function_name: String,
    url: String,
    /// Of its definition, from 0.
    line_number: i64,
}

#[derive(Deserialize)]
struct Ticks {
    line: i64,
    ticks: u64,
}

fn recognizes(text: &[u8]) -> bool {
    json::has_keys(text, &["nodes", "startTime"])
}

fn read(text: &[u8], notes: &mut Vec<String>) -> Result<Profile> {
    let document: Document = json::parse(text, "V8 profile")?;
    let (mut builder, mut budget, mut idle_ns) = (Builder::default(), FrameBudget::default(), 0u64);
    let functions = functions_of(&document.nodes, &mut builder);
    let indexes: FxHashMap<_, _> = document.nodes.iter().enumerate().map(|(index, node)| (node.id, index)).collect();
    let mut parents: FxHashMap<_, _> = document.nodes.iter().filter_map(|node| Some((node.id, node.parent?))).collect();
    parents.extend(document.nodes.iter().flat_map(|node| node.children.iter().map(|&child| (child, node.id))));
    let thread = builder.thread(Thread::default());
    for (id, (samples, weight)) in document.costs()? {
        let path = std::iter::successors(Some(id), |id| parents.get(id).copied()).take(DEEPEST_STACK + 2);
        let path: Option<Vec<_>> = path.map(|id| indexes.get(&id).copied()).collect();
        let mut path = path.context("a sample has a node that the file lacks; save it again")?;
        let leaf = &document.nodes[path[0]];
        if leaf.call_frame.function_name == "(idle)" {
            idle_ns = idle_ns.saturating_add(weight);
            continue;
        }
        path.pop_if(|&mut root| document.nodes[root].call_frame.function_name == "(root)");
        let unknown = [Ticks { line: 0, ticks: 1 }];
        let has_lines = leaf.position_ticks.iter().any(|line| line.ticks > 0) && !leaf.call_frame.url.is_empty();
        let lines = if has_lines { &leaf.position_ticks[..] } else { &unknown };
        let (mut ticks_left, mut left) =
            (lines.iter().fold(0u64, |sum, line| sum.saturating_add(line.ticks)), [samples, weight]);
        for &Ticks { line, ticks } in lines.iter().filter(|line| line.ticks > 0) {
            budget.spend(path.len())?;
            let [samples, weight] = left.map(|amount| share(amount, ticks.min(ticks_left), ticks_left));
            (ticks_left, left) = (ticks_left.saturating_sub(ticks), [left[0] - samples, left[1] - weight]);
            let locations = path.iter().enumerate().rev().map(|(height, &node)| {
                let number = if height == 0 { line.try_into().unwrap_or(0) } else { 0 };
                builder.location(Location { address: 0, lines: vec![Line { function: functions[node], number }] })
            });
            let stack = Stack { locations: locations.collect(), ..Stack::default() };
            let stack = builder.stack(stack);
            builder.aggregate(AggregatedSample { event: 0, thread, labels: None, stack, samples, weight });
        }
    }
    if idle_ns > 0 {
        notes.push(format!("{:.0} ms in which the program was idle are left out", idle_ns as f64 / 1e6));
    }
    let duration_seconds = ((document.end_time - document.start_time) / 1e6).clamp(0.0, 1e9);
    let run = Run { duration_seconds, is_whole_command: true, recorder: "V8".to_owned(), ..Run::default() };
    Ok(builder.finish(Profile { run, events: vec![Event::recorded("time", Role::Elapsed)], ..Profile::default() }))
}

impl Document {
    /// By node, its own samples and their nanoseconds. A sample lasts until the next.
    fn costs(&self) -> Result<Vec<(i64, (u64, u64))>> {
        let nanoseconds = |microseconds: f64| (microseconds * 1e3).round() as u64;
        if self.samples.is_empty() {
            let hits: f64 = self.nodes.iter().map(|node| node.hit_count as f64).sum();
            let cost =
                |hit_count| (hit_count, nanoseconds((self.end_time - self.start_time) * hit_count as f64 / hits));
            return Ok(self
                .nodes
                .iter()
                .filter(|node| node.hit_count > 0)
                .map(|node| (node.id, cost(node.hit_count)))
                .collect());
        }
        ensure!(
            self.samples.len() == self.time_deltas.len(),
            "it has not as many timeDeltas as samples; save it again"
        );
        let times = self.time_deltas.iter().scan(self.start_time, |time, delta| {
            *time += delta;
            Some(*time)
        });
        // V8 sometimes lists a sample before an earlier one.
        let mut timed: Vec<_> = times.zip(&self.samples).collect();
        timed.sort_by(|one, other| one.0.total_cmp(&other.0));
        let ends = timed.iter().skip(1).map(|next| next.0).chain([self.end_time]);
        let mut costs = indexmap::IndexMap::<i64, (u64, u64)>::default();
        for (&(start, &node), end) in timed.iter().zip(ends) {
            let cost = costs.entry(node).or_default();
            *cost = (cost.0 + 1, cost.1.saturating_add(nanoseconds(end - start)));
        }
        Ok(costs.into_iter().collect())
    }
}

/// By node. Where one file has several functions of a name, each gets its line.
fn functions_of(nodes: &[Node], builder: &mut Builder) -> Vec<u32> {
    let mut lines = FxHashMap::<_, FxHashSet<i64>>::default();
    for CallFrame { function_name, url, line_number } in nodes.iter().map(|node| &node.call_frame) {
        lines.entry((function_name, url)).or_default().insert(*line_number);
    }
    let function = |Node { call_frame: CallFrame { function_name, url, line_number }, .. }: &Node| {
        let mut name = if function_name.is_empty() { "(anonymous)" } else { function_name }.to_owned();
        if lines[&(function_name, url)].len() > 1 {
            name += &format!(" [line {}]", line_number.saturating_add(1));
        }
        let file = url.strip_prefix("file://").map_or(url.into(), |path| percent_decode_str(path).decode_utf8_lossy());
        builder.function(Function { name, file: file.into_owned(), ..Function::default() })
    };
    nodes.iter().map(function).collect()
}
