//! Cuts a call graph down to what a reader can take in.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sampler_profile::view::View;
use sampler_profile::{Node, graph};

const MOST_FUNCTIONS: usize = 48;
const EDGES_A_FUNCTION: usize = 2;
/// A function or an edge that is less than one part in so many of the whole is left out.
const PARTS_OF_WHOLE: u64 = 200;
/// And so is an edge that is less than one part in so many of its callee's total.
const PARTS_OF_CALLEE: u64 = 12;

pub struct Arrow {
    pub caller: u32,
    pub callee: u32,
    pub weight: u64,
    /// It passes through functions that were left out.
    pub is_indirect: bool,
}

pub struct Pruned {
    pub whole: u64,
    /// By total, most first.
    pub nodes: Vec<Node>,
    pub arrows: Vec<Arrow>,
    pub functions_left_out: usize,
    /// Of those between the functions that are shown.
    pub arrows_left_out: usize,
}

pub fn prune(view: &View<'_>) -> Pruned {
    let mut graph = graph::of(view, view.event_index);
    let whole = graph.nodes.remove(0).total;
    graph.nodes.retain(|node| node.total > 0);
    let function_count = graph.nodes.len();
    let nodes = choose_functions(graph.nodes, whole, view.options.top);
    let kept: FxHashMap<u32, u64> = nodes.iter().map(|node| (node.function, node.total)).collect();
    let direct =
        graph.edges.iter().filter(|edge| kept.contains_key(&edge.caller) && kept.contains_key(&edge.callee.function));
    let mut arrows: Vec<_> = direct
        .map(|edge| Arrow {
            caller: edge.caller,
            callee: edge.callee.function,
            weight: edge.callee.total,
            is_indirect: false,
        })
        .chain(indirect_arrows(view, &kept))
        .collect();
    arrows.sort_by_key(|arrow| Reverse(arrow.weight));
    let arrow_count = arrows.len();
    // Each function keeps its heaviest way in, so that none floats free.
    let (mut reached, mut room) = (FxHashSet::default(), (EDGES_A_FUNCTION - 1) * nodes.len());
    arrows.retain(|arrow| {
        let is_first = arrow.caller != arrow.callee && reached.insert(arrow.callee);
        let fits = !is_first
            && room > 0
            && arrow.weight >= (whole / PARTS_OF_WHOLE).max(kept[&arrow.callee] / PARTS_OF_CALLEE);
        room -= usize::from(fits);
        is_first || fits
    });
    Pruned {
        whole,
        functions_left_out: function_count - nodes.len(),
        arrows_left_out: arrow_count - arrows.len(),
        nodes,
        arrows,
    }
}

/// Up to half the room goes to the functions that spend most themselves, which a long chain of
/// callers would otherwise crowd out.
fn choose_functions(mut nodes: Vec<Node>, whole: u64, top: Option<usize>) -> Vec<Node> {
    let (most, least) = top.map_or((MOST_FUNCTIONS, whole / PARTS_OF_WHOLE), |top| (top, 0));
    nodes.retain(|node| node.total >= least);
    nodes.sort_by_key(|node| Reverse(node.own));
    let spenders = nodes.iter().take(most.div_ceil(2)).take_while(|node| node.own >= least.max(1)).count();
    nodes[spenders..].sort_by_key(|node| Reverse(node.total));
    nodes.truncate(most);
    nodes.sort_by_key(|node| Reverse(node.total));
    nodes
}

fn indirect_arrows(view: &View<'_>, kept: &FxHashMap<u32, u64>) -> impl Iterator<Item = Arrow> {
    let mut weights = IndexMap::<(u32, u32), (u64, usize), FxBuildHasher>::default();
    for (index, aggregate) in
        view.profile.aggregates.iter().enumerate().filter(|(_, aggregate)| view.is_of_event(aggregate))
    {
        let frames = view.frames_of(aggregate).unwrap_or_default().iter().enumerate();
        let mut above = None;
        for (depth, frame) in frames.filter(|(_, frame)| kept.contains_key(&frame.function)) {
            if let Some((_, caller)) = above.replace((depth, frame.function)).filter(|(above, _)| above + 1 < depth) {
                let (weight, last) = weights.entry((caller, frame.function)).or_insert((0, usize::MAX));
                if std::mem::replace(last, index) != index {
                    *weight = weight.saturating_add(aggregate.weight);
                }
            }
        }
    }
    weights.into_iter().map(|((caller, callee), (weight, _))| Arrow { caller, callee, weight, is_indirect: true })
}
