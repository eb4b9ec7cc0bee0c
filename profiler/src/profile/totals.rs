//! Self and total cost for each function.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Profile;
use super::graph::exact;
use super::view::{Frame, Sort, View};

#[derive(Clone, Copy)]
pub struct Total {
    pub function: u32,
    /// Samples with the function as their leaf.
    pub own: u64,
    /// Samples with the function anywhere, however often.
    pub total: u64,
}

/// Calls `count` once for each function of each stack, however deep it recurses, and says whether
/// it is the leaf.
pub(super) fn for_each_function<'a, T: Copy>(
    profile: &Profile,
    stacks: impl Iterator<Item = (&'a [Frame], T)>,
    mut count: impl FnMut(u32, bool, T),
) {
    let mut last_counted_in = vec![usize::MAX; profile.functions.len()];
    for (index, (frames, value)) in stacks.enumerate() {
        for (depth, frame) in frames.iter().rev().enumerate() {
            if std::mem::replace(&mut last_counted_in[frame.function as usize], index) != index {
                count(frame.function, depth == 0, value);
            }
        }
    }
}

/// The functions of any event, in the view's order, cut to its `top`.
pub fn totals(view: &View<'_>) -> Vec<Total> {
    let mut totals = vec![None; view.profile.functions.len()];
    let shown = view.stacks.iter().map(|(stack, &value)| (&*stack.frames, value));
    let others = view.profile.tallies.iter().filter(|tally| !view.is_of_event(tally));
    let stacks = shown.chain(others.filter_map(|tally| Some((view.frames_of(tally)?, 0))));
    for_each_function(view.profile, stacks, |function, is_leaf, value| {
        let row: &mut Total = totals[function as usize].get_or_insert(Total { function, own: 0, total: 0 });
        row.own += if is_leaf { value } else { 0 };
        row.total += value;
    });
    let mut totals: Vec<_> = exact::totals(view).unwrap_or_else(|| totals.into_iter().flatten().collect());
    totals.sort_by_key(|row| {
        let (function, cost) = (
            view.function(row.function),
            if view.options.sort == Sort::Own { (row.own, row.total) } else { (row.total, row.own) },
        );
        (Reverse(cost), &function.name, &function.file, &function.module)
    });
    totals.truncate(view.options.top.unwrap_or(usize::MAX));
    totals
}

/// One function calling another.
#[derive(Clone, Copy)]
pub struct Call {
    pub caller: u32,
    pub callee: u32,
    /// The samples in which it does, however often.
    pub value: u64,
}

/// The calls for whose caller and callee `is_wanted` holds, the costliest first.
pub fn calls(view: &View<'_>, is_wanted: impl Fn(u32, u32) -> bool) -> Vec<Call> {
    let mut calls = exact::calls(view, &is_wanted).unwrap_or_else(|| calls_in_stacks(view, &is_wanted));
    let order = |function| (&view.function(function).name, function);
    calls.sort_by_key(|call| (Reverse(call.value), order(call.caller), order(call.callee)));
    calls
}

fn calls_in_stacks(view: &View<'_>, is_wanted: impl Fn(u32, u32) -> bool) -> Vec<Call> {
    // With each sum goes the last stack that added to it.
    let mut sums = FxHashMap::<(u32, u32), (u64, usize)>::default();
    for (index, (stack, value)) in view.stacks.iter().enumerate() {
        let pairs = stack.frames.windows(2).map(|pair| (pair[0].function, pair[1].function));
        for pair in pairs.filter(|&(caller, callee)| is_wanted(caller, callee)) {
            let (sum, last) = sums.entry(pair).or_insert((0, usize::MAX));
            *sum += if std::mem::replace(last, index) == index { 0 } else { *value };
        }
    }
    sums.into_iter().map(|((caller, callee), (value, _))| Call { caller, callee, value }).collect()
}

/// The functions that call `callee`, each with the samples in which it does, most first.
pub fn callers(view: &View<'_>, callee: u32) -> Vec<(u32, u64)> {
    calls(view, |_, called| called == callee).into_iter().map(|call| (call.caller, call.value)).collect()
}

pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}
