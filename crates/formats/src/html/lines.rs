//! The source lines in each of a report's stacks, and the text around the costliest.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use sampler_profile::AggregatedSample;
use sampler_profile::intern::Interner;
use sampler_profile::view::View;
use serde::Serialize;

use super::paths::{PathTree, Paths};
use crate::source::{CONTEXT, recorded_text, shortened};

/// Keeps the file small. Cheaper lines are listed by their numbers alone.
const MOST_LINES_WITH_TEXT: usize = 3000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Lines {
    /// These two are by line.
    functions: Vec<usize>,
    numbers: Vec<u32>,
    paths: Paths,
    by_aggregate: Vec<i64>,
    /// Each function's numbers and texts.
    texts: Vec<(usize, Vec<(u32, String)>)>,
    context: u32,
    is_text_withheld: bool,
}

impl Lines {
    /// `functions` are the report's. The lines of others are left out.
    pub fn new(view: &View<'_>, aggregates: &[&AggregatedSample], functions: &Interner<u32>) -> Self {
        let profile = view.profile;
        let (mut lines, mut tree, mut samples) = (Interner::default(), PathTree::default(), Vec::new());
        let mut known = vec![None; profile.stacks.len()];
        let by_aggregate = aggregates.iter().map(|aggregate| {
            let in_stack = profile.lines_of(&profile.stacks[aggregate.stack as usize]).rev();
            let steps: Vec<_> = (in_stack.filter(|line| line.number > 0))
                .filter_map(|line| Some(lines.insert_full((functions.get_index_of(&line.function)?, line.number)).0))
                .collect();
            samples.resize(lines.len(), 0u64);
            steps.iter().for_each(|&line| samples[line] = samples[line].saturating_add(aggregate.samples));
            *known[aggregate.stack as usize].get_or_insert_with(|| tree.add(steps.into_iter()))
        });
        let by_aggregate = by_aggregate.collect();
        let mut costliest: Vec<_> = lines.iter().copied().zip(samples).collect();
        costliest.sort_by_key(|&(_, samples)| Reverse(samples));
        costliest.truncate(if view.options.no_source { 0 } else { MOST_LINES_WITH_TEXT });
        let texts = texts_around(view, functions, costliest.into_iter().map(|(line, _)| line));
        let (functions, numbers) = lines.into_iter().unzip();
        Self {
            functions,
            numbers,
            paths: tree.paths(),
            by_aggregate,
            texts,
            context: CONTEXT,
            is_text_withheld: view.options.no_source,
        }
    }
}

fn texts_around(
    view: &View<'_>,
    functions: &Interner<u32>,
    lines: impl Iterator<Item = (usize, u32)>,
) -> Vec<(usize, Vec<(u32, String)>)> {
    let mut by_file = BTreeMap::<&str, FxHashMap<usize, BTreeSet<u32>>>::new();
    for (function, number) in lines {
        let wanted = by_file.entry(&view.function(functions[function]).file).or_default().entry(function).or_default();
        wanted.extend(number.saturating_sub(CONTEXT).max(1)..=number.saturating_add(CONTEXT));
    }
    let mut texts = Vec::new();
    for (file, wanted) in by_file {
        let Some(text) = recorded_text(view.profile, file) else { continue };
        let lines: Vec<_> = text.lines().collect();
        let with_text = |number: u32| Some((number, shortened(lines.get(number as usize - 1)?)));
        texts.extend(
            wanted.into_iter().map(|(index, numbers)| (index, numbers.into_iter().filter_map(with_text).collect())),
        );
    }
    texts
}
