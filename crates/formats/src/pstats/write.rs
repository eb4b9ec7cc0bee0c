//! Writes the shown event as pstats.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use sampler_profile::graph::{self, ROOT_NAME, exact};
use sampler_profile::markers::{ELAPSED, RUNNING};
use sampler_profile::view::View;
use sampler_profile::{CallGraph, Edge, Function, Node, Profile, Role};

use super::marshal::Writer;
use super::{CALLS_ARE_SAMPLES, NO_FILE, SECONDS};
use crate::graph_names::distinct_names;
use crate::text::printable;

/// A file has room for two times. Of traced coroutines these are the own running time and the whole elapsed time.
fn graph_of(view: &View<'_>) -> CallGraph {
    let mut graph = graph::of(view, view.event_index);
    let running = view.profile.events.iter().position(|event| event.name == RUNNING);
    if let Some(running) = running.filter(|_| view.event.name == ELAPSED) {
        let CallGraph { nodes, edges } = graph::of(view, running as u32);
        let of_edges = edges.iter().map(|edge| ((Some(edge.caller), edge.callee.function), edge.callee.own));
        let own: FxHashMap<_, _> = nodes.iter().map(|node| ((None, node.function), node.own)).chain(of_edges).collect();
        let callees = graph.edges.iter_mut().map(|edge| (Some(edge.caller), &mut edge.callee));
        for (caller, node) in graph.nodes.iter_mut().map(|node| (None, node)).chain(callees) {
            node.own = own.get(&(caller, node.function)).copied().unwrap_or(0);
        }
    }
    graph
}

pub fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let graph = graph_of(view);
    let (weight_of_a_second, mut legend) = scale(view);
    if exact::graph(view).is_none() {
        legend += CALLS_ARE_SAMPLES;
    }
    let keys = keys(view, &graph.nodes, &printable(&legend));
    let mut callers = FxHashMap::<u32, Vec<&Edge>>::default();
    for edge in graph.edges.iter().filter(|edge| keys.contains_key(&edge.caller)) {
        callers.entry(edge.callee.function).or_default().push(edge);
    }
    // pstats divides by the counts, so an unknown one is written as 1.
    let figures = |file: &mut Writer, counts: [u64; 2], node: &Node| {
        counts.into_iter().for_each(|count| file.integer(count.max(u64::from(node.calls == 0))));
        [node.own, node.total].into_iter().for_each(|weight| file.float(weight as f64 / weight_of_a_second));
    };
    let mut file = Writer::default();
    file.start_dictionary();
    for node in &graph.nodes {
        file.0.extend(&keys[&node.function]);
        file.start_tuple(5);
        figures(&mut file, [node.primitive_calls, node.calls], node);
        file.start_dictionary();
        for Edge { caller, callee } in callers.remove(&node.function).unwrap_or_default() {
            file.0.extend(&keys[caller]);
            file.start_tuple(4);
            figures(&mut file, [callee.calls, callee.primitive_calls], callee);
        }
        file.end_dictionary();
    }
    file.end_dictionary();
    out.write_all(&file.0)
}

/// The weight that is written as one second, and what that second means.
fn scale(view: &View<'_>) -> (f64, String) {
    let (event, cpu_seconds) = (view.event, view.profile.run.cpu_seconds);
    let whole = graph::sum(
        view.profile
            .aggregates
            .iter()
            .filter(|aggregate| view.is_of_event(aggregate))
            .map(|aggregate| aggregate.weight),
    );
    if event.is_time() {
        (1e9, format!("{SECONDS} of {}", event.name))
    } else if event.role == Role::Cycles && cpu_seconds > 0.0 && whole > 0 {
        (whole as f64 / cpu_seconds, format!("{SECONDS} of CPU time by {}", event.name))
    } else {
        (1.0, format!("{} of {}", event.unit, event.name))
    }
}

/// Each node's marshalled key, by function. The first node is the root.
fn keys(view: &View<'_>, nodes: &[Node], legend: &str) -> FxHashMap<u32, Vec<u8>> {
    let key = |file: &str, line: u32, name: &str| {
        let mut key = Writer::default();
        key.start_tuple(3);
        key.text(file);
        key.integer(line.into());
        key.text(name);
        key.0
    };
    let file_of = |function: &Function| {
        let place = [&function.file, &function.mapping.path].into_iter().find(|place| !place.is_empty());
        printable(place.map_or(NO_FILE, String::as_str)).into_owned()
    };
    let lines = first_lines(view.profile);
    let definition = |node: &Node| {
        let (function, line) = (view.function(node.function), lines[node.function as usize]);
        // The reader joins the line to names that a file defines more than once.
        let name = function.name.strip_suffix(&format!(":{line}")).unwrap_or(&function.name);
        (Function { name: name.to_owned(), ..function.clone() }, (file_of(function), line))
    };
    let (functions, places): (Vec<_>, Vec<_>) = nodes[1..].iter().map(definition).unzip();
    let names = distinct_names(&Vec::from_iter(&functions), |index| &places[index]);
    let keys = nodes[1..].iter().zip(&places).zip(names);
    let keys = keys.map(|((node, (file, line)), name)| (node.function, key(file, *line, &name)));
    keys.chain([(nodes[0].function, key(legend, 0, ROOT_NAME))]).collect()
}

/// By function: the lowest line that the profile knows of, or 0.
fn first_lines(profile: &Profile) -> Vec<u32> {
    let mut first = vec![0; profile.functions.len()];
    for line in profile.locations.iter().flat_map(|location| &location.lines).filter(|line| line.number > 0) {
        let first = &mut first[line.function as usize];
        *first = if *first == 0 { line.number } else { line.number.min(*first) };
    }
    first
}
