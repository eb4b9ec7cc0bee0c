//! The figures of a file that held caller edges, which tables prefer to those of estimated stacks.

use crate::entries::Entry;
use crate::totals::{Call, Total};
use crate::view::{Frames, View};
use crate::{CallGraph, Edge};

/// The profile's own graph, unless the view leaves something out, which only stacks can answer.
pub fn graph<'a>(view: &View<'a>) -> Option<&'a CallGraph> {
    let (graph, options) = (view.profile.call_graph.as_ref()?, view.options);
    let is_whole = !options.has_filters()
        && (options.frames == Frames::Mixed && !options.no_kernel
            || view.profile.functions.iter().all(|function| options.shows(function.language)));
    is_whole.then_some(graph)
}

/// A weight of the shown event in the view's unit.
pub fn in_view_unit(view: &View<'_>, weight: u64) -> u64 {
    if view.weight_of_one == 1.0 { weight } else { (weight as f64 / view.weight_of_one).round() as u64 }
}

/// In no order.
pub fn totals(view: &View<'_>) -> Option<Vec<Total<'static>>> {
    let (graph, event) = (graph(view)?, view.event_index);
    let mut rows = vec![None; view.profile.functions.len()];
    for node in &graph.nodes {
        let row =
            rows[node.function as usize].get_or_insert(Total { entry: Entry::whole(node.function), own: 0, total: 0 });
        if node.event == event {
            (row.own, row.total) = (in_view_unit(view, node.own), in_view_unit(view, node.total));
        }
    }
    Some(rows.into_iter().flatten().collect())
}

/// In no order.
pub fn calls(view: &View<'_>, is_wanted: impl Fn(u32, u32) -> bool) -> Option<Vec<Call>> {
    let (graph, event) = (graph(view)?, view.event_index);
    let edges =
        graph.edges.iter().filter(|edge| edge.callee.event == event && is_wanted(edge.caller, edge.callee.function));
    let calls = edges.map(|Edge { caller, callee }| Call {
        caller: *caller,
        callee: callee.function,
        value: in_view_unit(view, callee.total),
    });
    Some(calls.collect())
}
