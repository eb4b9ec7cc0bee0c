//! Finds the merged and filtered copies among the inputs, so that no run is counted twice.

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;
use sampler_formats::read::name_of;

use super::survey::{Entry, Survey};

const MADE_FROM_OTHERS: &str = "made from runs that were read";

/// A file that says what it was made from gives way to those runs, and to a copy that holds more of them.
pub fn skip_derived(survey: &mut Survey<'_>) -> Result<()> {
    let (mut derived, originals): (Vec<_>, Vec<_>) =
        survey.entries.iter().enumerate().partition(|(_, entry)| entry.is_derived);
    let mut counted: FxHashSet<_> = originals.iter().flat_map(|(_, entry)| &entry.runs).collect();
    derived.sort_by_key(|(_, entry)| Reverse(entry.runs.len()));
    let mut skipped = FxHashSet::default();
    for (index, entry) in derived {
        let shared = entry.runs.iter().filter(|run| counted.contains(run)).count();
        ensure!(
            entry.is_from_folder || shared == 0 || shared == entry.runs.len(),
            "{} was made from {} runs, and the other inputs hold {shared} of them too; leave out one or the other",
            name_of(&entry.path),
            entry.runs.len()
        );
        if shared == 0 {
            counted.extend(&entry.runs);
        } else {
            skipped.insert(index);
        }
    }
    survey.skip_where(MADE_FROM_OTHERS, |index, _| skipped.contains(&index));
    Ok(())
}

/// Folded stacks cannot say what they were made from. Such a file in a folder is a merged copy if it is exactly
/// the sum of those that were written before it, or of all the others.
pub fn skip_sums(survey: &mut Survey<'_>) {
    let candidates = survey.entries.iter().enumerate().filter_map(|(index, entry)| Some((index, entry, entry.sums?)));
    let mut candidates: Vec<_> = candidates.collect();
    candidates.sort_by_key(|(_, entry, (_, total))| (entry.modified, *total));
    let (mut parts, mut skipped) = (Vec::new(), FxHashSet::default());
    let mut so_far = (0u64, 0u64);
    for &(index, entry, sums) in &candidates {
        if so_far == sums && is_no_coincidence(entry, sums, parts.iter().map(|&(_, _, sums)| sums)) {
            skipped.insert(index);
        } else {
            parts.push((index, entry, sums));
            so_far = (so_far.0.wrapping_add(sums.0), so_far.1.wrapping_add(sums.1));
        }
    }
    for &(index, entry, sums) in &parts {
        let others = parts.iter().filter(|other| other.0 != index).map(|&(_, _, sums)| sums);
        if so_far == (sums.0.wrapping_mul(2), sums.1.wrapping_mul(2)) && is_no_coincidence(entry, sums, others) {
            skipped.insert(index);
        }
    }
    survey.skip_where(MADE_FROM_OTHERS, |index, _| skipped.contains(&index));
}

/// Exact counts of one, two and three rounds of the same work add up too, but they are in proportion.
fn is_no_coincidence(entry: &Entry, sums: (u64, u64), mut parts: impl Iterator<Item = (u64, u64)>) -> bool {
    let is_in_proportion = |part: (u64, u64)| part.0.wrapping_mul(sums.1) == sums.0.wrapping_mul(part.1);
    parts.any(|part| part != sums && (entry.is_output || !is_in_proportion(part)))
}
