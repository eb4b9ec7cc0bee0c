//! Self and total cost for each function.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::view::{Sort, View};

#[derive(Clone, Copy, Default)]
pub struct Total {
    pub function: u32,
    /// Samples with the function as their leaf.
    pub own: u64,
    /// Samples with the function anywhere, however often.
    pub total: u64,
}

/// The functions in the view's order, cut to its `top`.
pub fn totals(view: &View<'_>) -> Vec<Total> {
    let mut totals = vec![Total::default(); view.profile.functions.len()];
    let mut last_counted_in = vec![usize::MAX; totals.len()];
    for (index, (stack, &value)) in view.stacks.iter().enumerate() {
        for frame in &stack.frames {
            let function = frame.function as usize;
            if std::mem::replace(&mut last_counted_in[function], index) != index {
                totals[function].function = frame.function;
                totals[function].total += value;
            }
        }
        if let Some(leaf) = stack.frames.last() {
            totals[leaf.function as usize].own += value;
        }
    }
    totals.retain(|row| row.total > 0);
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

/// The functions that call `callee`, each with the samples in which it does, most first.
pub fn callers(view: &View<'_>, callee: u32) -> Vec<(u32, u64)> {
    let mut callers = FxHashMap::<u32, u64>::default();
    for (stack, value) in &view.stacks {
        let in_stack: FxHashSet<u32> =
            stack.frames.windows(2).filter(|pair| pair[1].function == callee).map(|pair| pair[0].function).collect();
        in_stack.into_iter().for_each(|caller| *callers.entry(caller).or_default() += value);
    }
    let mut callers: Vec<_> = callers.into_iter().collect();
    callers.sort_by_key(|&(caller, value)| (Reverse(value), &view.function(caller).name));
    callers
}

pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}
