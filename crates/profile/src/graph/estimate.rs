//! Estimates stacks from caller edges.
//!
//! Each function's self cost climbs towards the roots, and divides among the callers in proportion
//! to their edges. Nothing is added or lost on the way, so self costs and their sum stay exact.
//! Edges that close a cycle are left out. A part too small to divide goes whole to one caller, in
//! turns that follow the proportions, which bounds the number of stacks however dense the graph.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::shape::Shape;
use super::{share, sum};
use crate::{AggregatedSample, Builder, CallGraph, Edge, Line, Location, Node, Stack};

/// The stacks that division may add, over all events, to the one for each function.
const MOST_PARTS: u64 = 50_000;
/// Over all stacks. A graph that would need more gets shallower stacks, marked as truncated.
pub const MOST_FRAMES: usize = 50_000_000;
/// 2^64 divided by the golden ratio: its multiples spread evenly over any number of turns.
const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// What a file says of source lines.
#[derive(Default)]
pub struct Lines {
    /// By function: the line that stands for all of it.
    pub of_function: FxHashMap<u32, u32>,
    /// By event and function: each line and its weight, which add up to the function's own.
    pub own: FxHashMap<(u32, u32), Vec<(u32, u64)>>,
}

/// Adds the stacks of `graph`, whose functions are those of `builder`.
pub fn add_stacks(builder: &mut Builder, thread: u32, graph: &CallGraph, lines: &Lines) {
    let mut by_event: Vec<CallGraph> = Vec::new();
    for node in &graph.nodes {
        by_event.resize_with(by_event.len().max(node.event as usize + 1), CallGraph::default);
        by_event[node.event as usize].nodes.push(*node);
    }
    for edge in &graph.edges {
        by_event.get_mut(edge.callee.event as usize).into_iter().for_each(|graph| graph.edges.push(*edge));
    }
    let most_stacks = MOST_PARTS as usize + graph.nodes.len() + lines.own.values().map(Vec::len).sum::<usize>();
    let deepest = (MOST_FRAMES / most_stacks).max(2);
    for CallGraph { nodes, edges } in &by_event {
        let least = (sum(nodes.iter().map(|node| node.own)) / (MOST_PARTS / by_event.len() as u64).max(1)).max(1);
        let mut climb = Climb::new(nodes, edges, least, deepest);
        let line_of = |node: &Node| lines.of_function.get(&node.function).copied().unwrap_or(0);
        let locations: Vec<_> = nodes.iter().map(|node| location(builder, node.function, line_of(node))).collect();
        for (place, node) in nodes.iter().enumerate().filter(|(_, node)| node.own > 0) {
            let mut own_lines = lines.own.get(&(node.event, node.function)).cloned().unwrap_or_default();
            climb.from(place, node.own, |path, mut rest, native_truncated| {
                while rest > 0 {
                    let (line, left) = own_lines.pop().unwrap_or((line_of(node), rest));
                    let weight = left.min(rest);
                    own_lines.extend((left > weight).then_some((line, left - weight)));
                    rest -= weight;
                    let callers = path[1..].iter().rev().map(|&place| locations[place]);
                    let locations = callers.chain([location(builder, node.function, line)]).collect();
                    let stack =
                        builder.stack(Stack { locations, native_truncated, python_truncated: native_truncated });
                    builder.aggregate(AggregatedSample {
                        event: node.event,
                        thread,
                        labels: None,
                        stack,
                        samples: 0,
                        weight,
                    });
                }
            });
        }
    }
}

pub fn location(builder: &mut Builder, function: u32, number: u32) -> u32 {
    builder.location(Location { address: 0, lines: vec![Line { function, number }] })
}

/// One function's callers, heaviest first. `None` is the outside of the graph.
#[derive(Default)]
struct Callers {
    /// Each with the sum of the weights up to and including its own.
    running: Vec<(Option<usize>, u64)>,
    turn: u64,
}

impl Callers {
    fn new(mut weights: Vec<(Option<usize>, u64)>) -> Self {
        weights.retain(|&(_, weight)| weight > 0);
        weights.sort_by_key(|&(_, weight)| Reverse(weight));
        let mut so_far = 0u64;
        for (_, weight) in &mut weights {
            so_far = so_far.saturating_add(*weight);
            *weight = so_far;
        }
        Self { running: weights, turn: 0 }
    }

    /// Divides `amount` into parts of which none is below `least`, unless it is the only one.
    fn divide(&mut self, amount: u64, least: u64, mut give: impl FnMut(Option<usize>, u64)) {
        let Some(&(_, whole)) = self.running.last() else { return give(None, amount) };
        let (mut given, mut weight_served) = (0, 0);
        for &(caller, weight_so_far) in &self.running {
            let part = share(amount, weight_so_far, whole) - given;
            if part < least {
                break;
            }
            if amount - given - part < least {
                return give(caller, amount - given);
            }
            give(caller, part);
            (given, weight_served) = (given + part, weight_so_far);
        }
        while given < amount {
            let part = if (amount - given) / 2 < least { amount - given } else { least };
            let point = weight_served + share(whole - weight_served, self.turn, u64::MAX);
            self.turn = self.turn.wrapping_add(GOLDEN_STEP);
            let chosen = self.running.partition_point(|&(_, weight_so_far)| weight_so_far <= point);
            give(self.running[chosen.min(self.running.len() - 1)].0, part);
            given += part;
        }
    }
}

struct Climb {
    /// By node: its callers weighed by its self cost under each, and by its total cost.
    callers: Vec<[Callers; 2]>,
    least: u64,
    deepest: usize,
}

impl Climb {
    fn new(nodes: &[Node], edges: &[Edge], least: u64, deepest: usize) -> Self {
        let shape = Shape::new(nodes, edges);
        let mut incoming: Vec<Vec<(Option<usize>, Node)>> =
            shape.entries.iter().map(|entry| entry.iter().map(|&entry| (None, entry)).collect()).collect();
        for (edge, ends) in edges.iter().zip(shape.forward) {
            if let Some((caller, callee)) = ends {
                incoming[callee].push((Some(caller), edge.callee));
            }
        }
        let callers = incoming.into_iter().zip(nodes).map(|(parts, node)| {
            let by =
                |weight: fn(&Node) -> u64| Callers::new(parts.iter().map(|(at, part)| (*at, weight(part))).collect());
            // Recursion keeps part of the self cost on edges that were left out.
            let has_all_own = sum(parts.iter().map(|(_, part)| part.own.saturating_add(1))) >= node.own;
            let has_own = has_all_own && parts.iter().any(|(_, part)| part.own > 0);
            [if has_own { by(|part| part.own) } else { by(|part| part.total) }, by(|part| part.total)]
        });
        Self { callers: callers.collect(), least, deepest }
    }

    /// Reports each path from `leaf` up, with its part of `amount` and whether it was cut short.
    fn from(&mut self, leaf: usize, amount: u64, mut report: impl FnMut(&[usize], u64, bool)) {
        let mut path = Vec::new();
        let mut waiting = vec![(0, Some(leaf), amount)];
        while let Some((height, next, amount)) = waiting.pop() {
            path.truncate(height);
            match next {
                Some(place) if height < self.deepest => {
                    path.push(place);
                    let callers = &mut self.callers[place][usize::from(height > 0)];
                    callers.divide(amount, self.least, |caller, part| waiting.push((height + 1, caller, part)));
                }
                _ => report(&path, amount, next.is_some()),
            }
        }
    }
}
