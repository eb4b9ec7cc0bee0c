//! Where a call graph is entered, and which of its edges close a cycle.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::{Edge, Node};

pub struct Shape {
    /// By node: the part of its figures that no caller in the graph accounts for.
    pub entries: Vec<Option<Node>>,
    /// By edge: its caller's and callee's indexes among the nodes, unless it closes a cycle.
    pub forward: Vec<Option<(usize, usize)>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Waiting,
    OnPath,
    Done,
}

impl Shape {
    /// The nodes and edges are those of one event.
    pub fn new(nodes: &[Node], edges: &[Edge]) -> Self {
        let places: FxHashMap<_, _> = nodes.iter().enumerate().map(|(place, node)| (node.function, place)).collect();
        let mut forward: Vec<_> =
            edges.iter().map(|edge| Some((*places.get(&edge.caller)?, *places.get(&edge.callee.function)?))).collect();
        let incoming = |ends: &[Option<(usize, usize)>]| {
            let mut sums: Vec<Option<Node>> = vec![None; nodes.len()];
            for (edge, ends) in edges.iter().zip(ends) {
                if let Some((_, callee)) = ends.filter(|(caller, callee)| caller != callee) {
                    sums[callee].get_or_insert(Node::empty(0, 0)).add(&edge.callee);
                }
            }
            sums
        };
        // Times that were rounded one by one may fall short of their sum by a unit each.
        let mut slack = vec![0; nodes.len()];
        let mut calls_within = vec![0u64; nodes.len()];
        for (edge, ends) in edges.iter().zip(&forward) {
            if let Some((_, callee)) = *ends {
                calls_within[callee] = calls_within[callee].saturating_add(edge.callee.calls);
                slack[callee] += 1;
            }
        }
        let is_entered: Vec<bool> = (incoming(&forward).iter().enumerate())
            .map(|(place, sum)| {
                let noise = if nodes[place].calls > calls_within[place] { 0 } else { slack[place] };
                sum.is_none_or(|sum| nodes[place].total.saturating_sub(sum.total) > noise)
            })
            .collect();
        break_cycles(nodes, edges, &is_entered, &mut forward);
        let entries = incoming(&forward).into_iter().enumerate().map(|(place, sum)| {
            let (node, within) = (nodes[place], sum.unwrap_or(Node::empty(0, 0)));
            let calls = node.calls.saturating_sub(calls_within[place]);
            (is_entered[place] || sum.is_none()).then_some(Node {
                own: node.own.saturating_sub(within.own),
                total: node.total.saturating_sub(within.total),
                calls,
                primitive_calls: calls,
                ..node
            })
        });
        Self { entries: entries.collect(), forward }
    }
}

/// Searches depth first, from the entries and along the heaviest edges, and clears each edge that
/// leads back to the path.
fn break_cycles(nodes: &[Node], edges: &[Edge], is_entered: &[bool], ends: &mut [Option<(usize, usize)>]) {
    let mut outgoing = vec![Vec::new(); nodes.len()];
    let mut lightest_first: Vec<usize> = (0..edges.len()).collect();
    lightest_first.sort_by_key(|&edge| edges[edge].callee.total);
    for edge in lightest_first {
        if let Some((caller, callee)) = ends[edge] {
            outgoing[caller].push((edge, callee));
        }
    }
    let mut starts: Vec<usize> = (0..nodes.len()).collect();
    starts.sort_by_key(|&place| Reverse((is_entered[place], nodes[place].total)));
    let mut visits = vec![Visit::Waiting; nodes.len()];
    for start in starts {
        let mut path = vec![start];
        while let Some(&caller) = path.last() {
            visits[caller] = Visit::OnPath;
            match outgoing[caller].pop() {
                Some((edge, callee)) if visits[callee] == Visit::OnPath => ends[edge] = None,
                Some((_, callee)) if visits[callee] == Visit::Waiting => path.push(callee),
                Some(_) => {}
                None => {
                    visits[caller] = Visit::Done;
                    path.pop();
                }
            }
        }
    }
}
