//! True stacks, from the chains of callers that `--separate-callers` puts in names.

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use sampler_profile::graph::estimate::{MOST_FRAMES, location};
use sampler_profile::{AggregatedSample, Builder, Function, Stack};

use super::contexts::Meaning;
use super::parse::Parsed;
use crate::limits::DEEPEST_STACK;

/// Valgrind can also separate the callers of chosen functions alone, which gives no stacks.
pub fn are_used(parsed: &Parsed<'_>, meanings: &[Meaning<'_>]) -> bool {
    let chained = parsed.calls.keys().filter(|(_, callee)| !meanings[*callee as usize].callers.is_empty());
    2 * chained.count() > parsed.calls.len()
}

/// Says whether every stack reaches its root.
pub fn add_stacks(builder: &mut Builder, thread: u32, parsed: &Parsed<'_>, meanings: &[Meaning<'_>]) -> Result<bool> {
    let longest = meanings.iter().map(|meaning| meaning.callers.len()).max().unwrap_or(0);
    ensure!(longest < DEEPEST_STACK, "a name has {DEEPEST_STACK} callers or more; lower valgrind's --separate-callers");
    let roots: FxHashSet<_> =
        meanings.iter().filter(|meaning| meaning.callers.is_empty()).map(|root| root.name).collect();
    let mut by_name: FxHashMap<_, _> = meanings.iter().map(|meaning| (meaning.name, meaning.function)).collect();
    // A chain has bare names. The calls tell apart the functions that share one.
    // A function that calls itself keeps its chain, so its levels share the first one's parent.
    let mut firsts = FxHashMap::default();
    let first_level: Vec<usize> = (meanings.iter().enumerate())
        .map(|(context, meaning)| *firsts.entry((meaning.function, &meaning.callers)).or_insert(context))
        .collect();
    let mut parents = vec![None; meanings.len()];
    for &(caller, callee) in parsed.calls.keys() {
        if meanings[callee as usize].callers.first() == Some(&meanings[caller as usize].name) {
            parents[first_level[callee as usize]] = Some(caller as usize);
        }
    }
    let frames: usize = parsed.own.keys().map(|&(context, _)| meanings[context as usize].callers.len()).sum();
    let mut stacks = FxHashMap::default();
    let mut are_complete = true;
    for (&(context, line), costs) in parsed.own.iter().filter(|(_, costs)| !costs.0.is_empty()) {
        let (meaning, line) = (&meanings[context as usize], if frames <= MOST_FRAMES { line } else { 0 });
        let stack = *stacks.entry((context, line)).or_insert_with(|| {
            let mut locations = vec![location(builder, meaning.function, line)];
            let mut ancestor = Some(context as usize);
            for &name in &meaning.callers {
                ancestor = ancestor
                    .and_then(|child| parents[first_level[child]])
                    .filter(|&parent| meanings[parent].name == name);
                let function = ancestor.map(|ancestor| meanings[ancestor].function).unwrap_or_else(|| {
                    let unknown = || builder.function(Function { name: name.to_owned(), ..Function::default() });
                    *by_name.entry(name).or_insert_with(unknown)
                });
                locations.push(location(builder, function, 0));
            }
            locations.reverse();
            let is_cut =
                meaning.callers.len() == longest && meaning.callers.last().is_some_and(|top| !roots.contains(top));
            are_complete &= !is_cut;
            builder.stack(Stack { locations, native_truncated: is_cut, python_truncated: false })
        });
        for (event, &weight) in costs.0.iter().enumerate().filter(|(_, weight)| **weight > 0) {
            builder.aggregate(AggregatedSample {
                event: event as u32,
                thread,
                labels: None,
                stack,
                samples: 0,
                weight,
            });
        }
    }
    Ok(are_complete)
}
