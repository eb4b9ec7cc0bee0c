//! The call tree of both sides together.

use rustc_hash::FxHashMap;

use super::costs::Costs;
use super::{Change, Function, Node, Verdict};

/// `places` gives each of the costs' functions its index in `functions`.
pub fn build(costs: &Costs, functions: &[Function], places: &[usize], overall: Verdict) -> Vec<Node> {
    let empty = |parent, function| Node { parent, function, total: [0.0; 2], own: [0.0; 2], verdict: Verdict::Unclear };
    let (mut nodes, mut children) = (vec![empty(0, 0)], FxHashMap::default());
    let add = |sum: &mut [f64; 2], means: &[f64; 2]| *sum = [sum[0] + means[0], sum[1] + means[1]];
    for (frames, means) in &costs.stacks {
        let mut node = 0;
        add(&mut nodes[0].total, means);
        for function in frames.iter().map(|&function| places[function as usize]) {
            node = *children.entry((node, function)).or_insert_with(|| {
                nodes.push(empty(node, function));
                nodes.len() - 1
            });
            add(&mut nodes[node].total, means);
        }
        add(&mut nodes[node].own, means);
    }
    nodes[0].verdict = overall;
    for node in &mut nodes[1..] {
        let function = &functions[node.function];
        let shared = [(&function.total, node.total), (&function.own, node.own)];
        let shared = shared.into_iter().find(|(change, here)| has_its_part(change, *here));
        node.verdict = shared.map_or(Verdict::Unclear, |(change, _)| change.verdict);
    }
    nodes
}

/// Whether one path's cost moved at least half as much, for its size, as its flagged function's did.
fn has_its_part(change: &Change, [base, new]: [f64; 2]) -> bool {
    let relative = |base: f64, new: f64| (new - base) / (new + base);
    change.verdict != Verdict::Unclear && relative(base, new) / relative(change.base, change.new) >= 0.5
}
