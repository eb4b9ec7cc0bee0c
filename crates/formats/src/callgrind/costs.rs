//! A view's costs as Callgrind lists them: by function and line.
//!
//! Viewers take a function's total to be the sum of the calls to it. So of the calls to one
//! function in a stack, only the outermost may carry the cost.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use sampler_profile::graph::shape::Shape;
use sampler_profile::graph::{self, exact};
use sampler_profile::view::{Options, View};

use super::{Call, Costs};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub line: u32,
    pub callee: u32,
    /// The call is written as one to `callee'2`, as valgrind writes recursion.
    pub is_inner: bool,
}

#[derive(Default)]
pub struct Body {
    pub own: BTreeMap<u32, Costs>,
    pub calls: BTreeMap<Site, Call>,
}

/// By function. Every callee has one, and so has the root.
pub type Bodies = BTreeMap<u32, Body>;

pub fn bodies(view: &View<'_>) -> Bodies {
    let options = Options { lines: true, addresses: false, ..view.options.clone() };
    let view = &View::new(view.profile, &options);
    let (root, is_exact) = (graph::root_of(view.profile), exact::graph(view).is_some());
    let mut bodies = Bodies::from([(root, Body::default())]);
    let mut last_called_in = vec![usize::MAX; view.profile.functions.len()];
    for (index, aggregate) in view.profile.aggregates.iter().enumerate() {
        let Some(frames) = view.frames_of(aggregate) else { continue };
        let (mut caller, mut line) = (root, 0);
        for frame in frames.iter().filter(|frame| frame.function != root) {
            if !is_exact {
                let site = Site { line, callee: frame.function, is_inner: false };
                let call = bodies.entry(caller).or_default().calls.entry(site).or_default();
                if std::mem::replace(&mut last_called_in[frame.function as usize], index) != index {
                    call.costs.add(aggregate.event as usize, aggregate.weight);
                    call.count =
                        call.count.saturating_add(if view.is_of_event(aggregate) { aggregate.samples } else { 0 });
                }
            }
            (caller, line) = (frame.function, frame.detail as u32);
        }
        bodies.entry(caller).or_default().own.entry(line).or_default().add(aggregate.event as usize, aggregate.weight);
    }
    if is_exact {
        (0..view.profile.events.len()).for_each(|event| add_exact_calls(view, event, &mut bodies));
    }
    bodies
}

/// What the edges to a function hold beyond its total is recursion, and goes to its inner name.
fn add_exact_calls(view: &View<'_>, event: usize, bodies: &mut Bodies) {
    let graph = graph::of(view, event as u32);
    let mut uncharged: FxHashMap<_, _> = graph.nodes.iter().map(|node| (node.function, node.total)).collect();
    let mut edges: Vec<_> = graph.edges.iter().zip(Shape::new(&graph.nodes, &graph.edges).forward).collect();
    edges.sort_by_key(|(edge, forward)| (forward.is_none(), edge.caller == edge.callee.function));
    for (edge, _) in edges {
        let (callee, is_direct_recursion) = (edge.callee.function, edge.caller == edge.callee.function);
        let left = uncharged.entry(callee).or_default();
        let outer = if is_direct_recursion { 0 } else { edge.callee.total.min(*left) };
        *left -= outer;
        bodies.entry(callee).or_default();
        let calls = &mut bodies.entry(edge.caller).or_default().calls;
        let mut charge = |is_inner, count: u64, weight| {
            let call = calls.entry(Site { line: 0, callee, is_inner }).or_default();
            call.count = call.count.max(count);
            call.costs.add(event, weight);
        };
        match (outer, edge.callee.total - outer) {
            (_, 0) => charge(is_direct_recursion, edge.callee.calls, outer),
            (0, inner) => charge(true, edge.callee.calls, inner),
            (_, inner) => {
                charge(false, edge.callee.calls.saturating_sub(1), outer);
                charge(true, 1, inner);
            }
        }
    }
}
