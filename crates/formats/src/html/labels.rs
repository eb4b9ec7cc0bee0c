//! The labels by which a report can be filtered and split.

use sampler_profile::intern::Interner;
use sampler_profile::labels::{PID, PROCESS, THREAD, TID};
use sampler_profile::{AggregatedSample, Profile};
use serde::Serialize;

use crate::display_names::clipped;

/// A pprof file can have any number.
const MOST_LABELS: usize = 32;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Label {
    pub key: String,
    values: Vec<Value>,
    /// For each distinct pair of a thread and a label set, its values.
    by_set: Vec<Vec<usize>>,
    /// Whether the menus list it.
    is_offered: bool,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct Value {
    text: String,
    /// An id comes with its name.
    title: String,
}

/// Gives the labels, and each aggregate's set. The first label is the process's name, which every graph has as a
/// frame. The others are those that tell some samples from others, and with `has_threads` the thread in any case.
pub(super) fn labels(
    profile: &Profile,
    aggregates: &[&AggregatedSample],
    has_threads: bool,
) -> (Vec<Label>, Vec<usize>) {
    let (mut sets, mut examples) = (Interner::default(), Vec::new());
    let set_of = |&aggregate: &&AggregatedSample| {
        let (set, is_new) = sets.insert_full((aggregate.thread, aggregate.labels));
        examples.extend(is_new.then_some(*aggregate));
        set
    };
    let by_aggregate = aggregates.iter().map(set_of).collect();
    let keys: Interner<_> = [PROCESS, TID, THREAD, PID].into_iter().chain(profile.label_keys()).collect();
    let mut labels: Vec<_> = keys.into_iter().take(MOST_LABELS).map(|key| label(profile, &examples, key)).collect();
    let [process, tid, thread, pid, ..] = &mut labels[..] else { unreachable!("these four are always there") };
    // A name that tells as much as the id would be a second entry for the same thing.
    thread.is_offered &= thread.values.len() != tid.values.len();
    process.is_offered &= process.values.len() != pid.values.len();
    (if tid.values.is_empty() { thread } else { tid }).is_offered |= has_threads;
    labels.retain(|label| label.is_offered || label.key == PROCESS);
    (labels, by_aggregate)
}

fn label(profile: &Profile, examples: &[AggregatedSample], key: &str) -> Label {
    let mut values = Interner::default();
    let values_of = |aggregate: &AggregatedSample| {
        let thread = &profile.threads[aggregate.thread as usize];
        let value = |text: String| {
            let title = match key {
                TID => format!("{} ({text})", clipped(&thread.name)),
                PID => format!("{} ({text})", clipped(&thread.process_name)),
                PROCESS | THREAD => text.clone(),
                _ => format!("{}={text}", clipped(key)),
            };
            Value { text, title }
        };
        profile.label_values(aggregate, key).map(|text| values.insert_full(value(clipped(&text))).0).collect()
    };
    let by_set: Vec<Vec<_>> = examples.iter().map(values_of).collect();
    let is_offered = by_set.iter().any(|set| *set != by_set[0]);
    Label { key: clipped(key), values: values.into_iter().collect(), by_set, is_offered }
}
