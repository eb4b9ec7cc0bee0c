//! Turns a file's contexts into plain functions and their call graph.
//!
//! Valgrind calls a function `f'2` while it is already on the stack, and with `--separate-callers`
//! adds who called it: `f'2'caller'callers_caller`. Only a function's outermost contexts count
//! towards its total, because they include the rest. Where counting starts inside
//! `f`, even those have a level.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sampler_profile::graph::share;
use sampler_profile::{Builder, CallGraph, Edge, Function, Language, Mapping, Node};

use super::CREATOR;
use super::parse::Parsed;
use crate::graph_names::{is_python_source, without_place};

const KERNEL_MODULE: &str = "[kernel";

/// What a context's name says.
pub struct Meaning<'a> {
    pub function: u32,
    pub name: &'a str,
    /// Of recursion, from 1.
    level: u32,
    is_outermost: bool,
    /// Nearest first.
    pub callers: Vec<&'a str>,
}

/// By context.
pub fn meanings<'a>(parsed: &'a Parsed<'_>, builder: &mut Builder) -> Vec<Meaning<'a>> {
    let is_ours = parsed.creator.starts_with(CREATOR);
    let place = |text: u32| Some(parsed.texts[text as usize].as_str()).filter(|text| *text != "???").unwrap_or("");
    let meanings = parsed.contexts.iter().map(|context| {
        let (text, file, module) = (&parsed.texts[context.name as usize], place(context.file), place(context.object));
        let mut words = match text.rsplit_once('\'') {
            _ if !is_ours => split_at_marks(text),
            Some((name, level @ "2")) => vec![name, level],
            _ => vec![text.as_str()],
        };
        let level = words.get(1).and_then(|word| word.parse().ok()).unwrap_or(1).max(1);
        let callers = words.split_off(if level == 1 { 1 } else { 2 });
        let name = if is_ours { without_place(words[0], file, module) } else { words[0] };
        let language = match () {
            () if module.starts_with(KERNEL_MODULE) => Language::Kernel,
            () if module.is_empty() && is_python_source(file) => Language::Python,
            () => Language::Native,
        };
        let function = Function {
            name: name.into(),
            file: file.into(),
            mapping: Mapping::at(module),
            language,
            ..Function::default()
        };
        Meaning { function: builder.function(function), name, level, is_outermost: false, callers }
    });
    let mut meanings: Vec<_> = meanings.collect();
    mark_outermost(parsed, &mut meanings);
    meanings
}

/// Those at a function's lowest level in the file, and those that nothing calls.
fn mark_outermost(parsed: &Parsed<'_>, meanings: &mut [Meaning<'_>]) {
    let mut lowest = FxHashMap::<u32, u32>::default();
    for meaning in &*meanings {
        let level = lowest.entry(meaning.function).or_insert(u32::MAX);
        *level = meaning.level.min(*level);
    }
    let called: FxHashSet<_> =
        parsed.calls.keys().filter(|(caller, callee)| caller != callee).map(|call| call.1).collect();
    for (meaning, context) in meanings.iter_mut().zip(0..) {
        meaning.is_outermost = meaning.level == lowest[&meaning.function] || !called.contains(&context);
    }
}

/// Leaves alone the apostrophes of Rust's lifetimes and of quoted words.
fn split_at_marks(text: &str) -> Vec<&str> {
    let (bytes, mut words, mut start) = (text.as_bytes(), Vec::new(), 0);
    for at in memchr::memchr_iter(b'\'', bytes) {
        let ends_name = at > start && !b"<&([, ".contains(&bytes[at - 1]);
        if ends_name && bytes.get(at + 1).is_some_and(|next| !b">)], '".contains(next)) {
            words.push(&text[start..at]);
            start = at + 1;
        }
    }
    words.push(&text[start..]);
    words
}

pub fn call_graph(parsed: &Parsed<'_>, meanings: &[Meaning<'_>]) -> CallGraph {
    let mut graph = CallGraph::default();
    for event in 0..parsed.events.len() {
        let mut nodes = nodes(parsed, meanings, event);
        let mut edges = edges(parsed, meanings, event, &nodes);
        // The first event keeps even what cost nothing, for the sake of its call counts.
        edges.retain(|edge| event == 0 || edge.callee.total > 0);
        nodes.retain(|_, node| event == 0 || node.total > 0);
        graph.edges.extend(edges.into_iter().filter(|edge| nodes.contains_key(&edge.caller)));
        graph.nodes.extend(nodes.into_values());
    }
    graph
}

type Nodes = IndexMap<u32, Node, FxBuildHasher>;

fn nodes(parsed: &Parsed<'_>, meanings: &[Meaning<'_>], event: usize) -> Nodes {
    let nothing = Node::empty(event as u32, 0);
    // A context's cost as its callers saw it, and as the sum of its own lines and calls.
    let (mut from_above, mut from_within) = (vec![nothing; meanings.len()], vec![nothing; meanings.len()]);
    for (&(context, _), costs) in &parsed.own {
        from_within[context as usize].add(&Node { own: costs.of(event), total: costs.of(event), ..nothing });
    }
    for (&(caller, callee), call) in &parsed.calls {
        let (total, primitive_calls) = if caller == callee { (0, 0) } else { (call.costs.of(event), call.count) };
        from_above[callee as usize].add(&Node { total, calls: call.count, primitive_calls, ..nothing });
        from_within[caller as usize].add(&Node { total, ..nothing });
    }
    let (mut nodes, is_ours) = (Nodes::default(), parsed.creator.starts_with(CREATOR));
    for ((meaning, above), within) in meanings.iter().zip(from_above).zip(from_within) {
        // Ours charge all that recursion calls to the outermost frame, so the sum within counts twice.
        // In others it is the larger where a function is also a thread's root.
        let total = if is_ours && above.calls > 0 { above.total } else { above.total.max(within.total) };
        let (total, primitive_calls) = if meaning.is_outermost { (total, above.primitive_calls) } else { (0, 0) };
        let node = nodes.entry(meaning.function).or_insert(Node { function: meaning.function, ..nothing });
        node.add(&Node { own: within.own, total, primitive_calls, ..above });
    }
    // Recursion that is not marked is counted at every level.
    let most = if is_ours { u64::MAX } else { parsed.whole.of(event) };
    nodes.values_mut().for_each(|node| node.total = node.total.min(most).max(node.own));
    nodes
}

fn edges(parsed: &Parsed<'_>, meanings: &[Meaning<'_>], event: usize, nodes: &Nodes) -> Vec<Edge> {
    // Calls between two inner contexts nest in each other, so their costs are kept apart.
    let mut sums = IndexMap::<(u32, u32), (Node, u64), FxBuildHasher>::default();
    for (&(caller, callee), call) in &parsed.calls {
        let (caller, callee, cost) = (&meanings[caller as usize], &meanings[callee as usize], call.costs.of(event));
        let nothing = Node::empty(event as u32, callee.function);
        let (outer, nested) = sums.entry((caller.function, callee.function)).or_insert((nothing, 0));
        if caller.is_outermost || callee.is_outermost {
            outer.add(&Node { total: cost, calls: call.count, primitive_calls: call.count, ..nothing });
        } else {
            outer.add(&Node { calls: call.count, ..nothing });
            *nested = nested.saturating_add(cost);
        }
    }
    let edges = sums.into_iter().map(|((caller, _), (mut callee, nested))| {
        let whole = nodes[&callee.function];
        callee.total = whole.total.min(if callee.total > 0 { callee.total } else { nested });
        // The format does not say how self cost divides among callers.
        callee.own = if caller == callee.function { 0 } else { share(whole.own, callee.total, whole.total) };
        Edge { caller, callee }
    });
    edges.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_valgrinds_marks_split_a_name() {
        assert_eq!(split_at_marks("f(int)'2'(below main)'0x10"), ["f(int)", "2", "(below main)", "0x10"]);
        for name in ["<&'a T as for<'b> Fn>::call", "<method 'sort' of 'list' objects>", "foldl'", "'", "f::<'x'>"] {
            assert_eq!(split_at_marks(name), [name]);
        }
    }
}
