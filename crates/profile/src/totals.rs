//! Self and total cost for each function, or each part of one that the view tells apart.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Language;
use super::entries::{Entries, Entry, Grain};
use super::graph::exact;
use super::view::{Sort, View};

#[derive(Clone, Copy)]
pub struct Total<'a> {
    pub entry: Entry<'a>,
    /// Samples with the entry as their leaf.
    pub own: u64,
    /// Samples with the entry anywhere, however often.
    pub total: u64,
}

impl Total<'_> {
    pub fn function(&self) -> u32 {
        self.entry.frame.function
    }
}

/// The functions of any event, in the view's order, cut to its `top`.
pub fn totals<'a>(view: &View<'a>) -> Vec<Total<'a>> {
    top_totals(view, Grain::Functions)
}

pub fn top_totals<'a>(view: &View<'a>, grain: Grain) -> Vec<Total<'a>> {
    first_totals(view, grain, usize::MAX)
}

/// At most `most` functions, after at most as many values of `--by`.
pub fn first_totals<'a>(view: &View<'a>, grain: Grain, most: usize) -> Vec<Total<'a>> {
    let (totals, most) = (all_totals(view, grain), most.min(view.options.top.unwrap_or(usize::MAX)));
    let (values, functions): (Vec<_>, Vec<_>) =
        totals.into_iter().partition(|row| view.function(row.function()).language == Language::Label);
    values.into_iter().take(most).chain(functions.into_iter().take(most)).collect()
}

/// The entries of any event, in the view's order.
pub fn all_totals<'a>(view: &View<'a>, grain: Grain) -> Vec<Total<'a>> {
    let mut entries = Entries::new(view, grain);
    let mut totals = vec![None; view.profile.functions.len()];
    let shown = view.stacks.iter().map(|(stack, &value)| (&*stack.frames, stack.thread, value));
    let others = view.profile.aggregates.iter().filter(|aggregate| !view.is_of_event(aggregate));
    let stacks =
        shown.chain(others.filter_map(|aggregate| Some((view.frames_of(aggregate)?, view.thread_of(aggregate), 0))));
    entries.for_each(stacks, |number, entry, is_leaf, value| {
        totals.resize(totals.len().max(number + 1), None);
        let row: &mut Total<'a> = totals[number].get_or_insert(Total { entry, own: 0, total: 0 });
        row.own += if is_leaf { value } else { 0 };
        row.total += value;
    });
    let exact = exact::totals(view).filter(|_| !entries.is_split);
    let mut totals: Vec<_> = exact.unwrap_or_else(|| totals.into_iter().flatten().collect());
    totals.sort_by_key(|row| {
        let (function, cost) = (
            view.function(row.function()),
            if view.options.sort == Sort::Own { (row.own, row.total) } else { (row.total, row.own) },
        );
        (
            Reverse(cost),
            &function.name,
            &function.file,
            &function.mapping.path,
            row.entry.frame.detail,
            row.entry.thread,
        )
    });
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
