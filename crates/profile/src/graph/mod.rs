//! Who calls whom, and at what cost: from stacks, or from a file that held only caller edges.

pub mod estimate;
pub mod exact;
pub mod shape;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use shape::Shape;

use super::view::View;
use super::{CallGraph, Edge, Function, Node, Profile, ShownAs};

/// The function that stands above all others, for viewers that need one root.
pub const ROOT_NAME: &str = "[all]";

pub fn root_function() -> Function {
    Function { name: ROOT_NAME.to_owned(), ..Function::default() }
}

/// The root's index. It is one past the last function, unless the profile was read with its root.
pub fn root_of(profile: &Profile) -> u32 {
    let root = root_function();
    profile.functions.iter().position(|function| *function == root).unwrap_or(profile.functions.len()) as u32
}

/// `part / whole` of `amount`, rounded down.
pub fn share(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part.min(whole))).checked_div(whole.into()).unwrap_or(0) as u64
}

pub fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

impl Node {
    pub fn empty(event: u32, function: u32) -> Self {
        Self { event, function, own: 0, total: 0, calls: 0, primitive_calls: 0 }
    }

    pub fn add(&mut self, other: &Self) {
        self.own = self.own.saturating_add(other.own);
        self.total = self.total.saturating_add(other.total);
        self.calls = self.calls.saturating_add(other.calls);
        self.primitive_calls = self.primitive_calls.saturating_add(other.primitive_calls);
    }
}

/// One event's graph in its weights. The first node is the [root](root_of), which holds the cost of
/// stacks with no frame and leads to every other node.
pub fn of(view: &View<'_>, event: u32) -> CallGraph {
    match exact::graph(view) {
        Some(graph) => with_root(view.profile, graph, event),
        None => from_stacks(view, event),
    }
}

/// A function or an edge counts once a sample however deep it recurses, and its calls are samples.
fn from_stacks(view: &View<'_>, event: u32) -> CallGraph {
    let root = root_of(view.profile);
    // Each figure is kept with the last aggregate that it counted.
    let mut nodes = IndexMap::<u32, (Node, usize), FxBuildHasher>::default();
    let mut edges = IndexMap::<(u32, u32), (Node, usize), FxBuildHasher>::default();
    let fresh = |function| (Node::empty(event, function), usize::MAX);
    nodes.insert(root, fresh(root));
    let counts_as_tables_do = event == view.event_index && view.event.shown_as == ShownAs::Samples;
    for (index, aggregate) in view.profile.aggregates.iter().filter(|aggregate| aggregate.event == event).enumerate() {
        let Some(frames) = view.frames_of(aggregate) else { continue };
        let calls = if counts_as_tables_do { view.aggregate_values[index] } else { aggregate.samples };
        let count = |(node, last): &mut (Node, usize), is_leaf: bool| {
            if std::mem::replace(last, index) != index {
                let own = if is_leaf { aggregate.weight } else { 0 };
                node.add(&Node { own, total: aggregate.weight, calls, primitive_calls: calls, ..*node });
            }
        };
        let functions = frames.iter().rev().map(|frame| frame.function).filter(|&function| function != root);
        let mut callee = None;
        for (height, function) in functions.chain([root]).enumerate() {
            count(nodes.entry(function).or_insert_with(|| fresh(function)), height == 0);
            if let Some(callee) = callee.replace(function) {
                count(edges.entry((function, callee)).or_insert_with(|| fresh(callee)), height == 1);
            }
        }
    }
    // A sample that is lighter than the mean may round to nothing, and viewers divide by calls.
    let called = |node: Node| {
        let calls = node.calls.max(u64::from(counts_as_tables_do));
        Node { calls, primitive_calls: calls, ..node }
    };
    CallGraph {
        nodes: nodes.into_values().map(|(node, _)| called(node)).collect(),
        edges: edges.into_iter().map(|((caller, _), (callee, _))| Edge { caller, callee: called(callee) }).collect(),
    }
}

fn with_root(profile: &Profile, graph: &CallGraph, event: u32) -> CallGraph {
    let root = root_of(profile);
    let is_wanted = |node: &Node| node.event == event && node.function != root;
    let mut nodes: Vec<Node> = graph.nodes.iter().copied().filter(is_wanted).collect();
    let mut edges: Vec<Edge> = graph.edges.iter().copied().filter(|edge| is_wanted(&edge.callee)).collect();
    let whole =
        sum(profile.aggregates.iter().filter(|aggregate| aggregate.event == event).map(|aggregate| aggregate.weight));
    let own = whole.saturating_sub(sum(nodes.iter().map(|node| node.own)));
    nodes.insert(0, Node { own, total: whole, calls: 1, primitive_calls: 1, ..Node::empty(event, root) });
    let entries = Shape::new(&nodes, &edges).entries;
    edges.extend(entries.into_iter().skip(1).flatten().map(|callee| Edge { caller: root, callee }));
    CallGraph { nodes, edges }
}
