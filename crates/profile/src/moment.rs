//! What each thread was doing at one moment of a recording in wall mode.

use std::collections::{BTreeMap, BTreeSet};

use super::labels::GIL;
use super::{AggregatedSample, Profile, Role, TimedSample};

pub struct ThreadAtMoment<'a> {
    pub aggregate: &'a AggregatedSample,
    pub holds_gil: bool,
}

/// By pid and tid. Each thread has its wait or its sample that is nearest to the middle of the recording.
pub fn threads_at_middle(profile: &Profile) -> BTreeMap<(u32, u32), ThreadAtMoment<'_>> {
    let middle_ns = (profile.run.duration_seconds * 0.5e9) as u64;
    let distance = |timed: &TimedSample| {
        timed.time_ns.saturating_sub(middle_ns) + middle_ns.saturating_sub(timed.time_ns + timed.weight)
    };
    let aggregate_of = |timed: &TimedSample| &profile.aggregates[timed.aggregate as usize];
    let mut nearest_first: Vec<_> = profile.timeline.timed_samples.iter().collect();
    nearest_first.retain(|timed| profile.events[aggregate_of(timed).event as usize].role == Role::Wall);
    nearest_first.sort_by_key(|timed| distance(timed));
    let (mut threads, mut holders) = (BTreeMap::new(), BTreeSet::new());
    for timed in nearest_first {
        let aggregate = aggregate_of(timed);
        let thread = &profile.threads[aggregate.thread as usize];
        threads.entry((thread.pid, thread.tid)).or_insert_with(|| {
            // Around a switch, two threads' nearest samples may both have the GIL. Only with a GIL for each
            // interpreter do two cover the same moment.
            let has_label = profile.label_values(aggregate, GIL).next().is_some();
            let holds_gil = has_label && (holders.insert(thread.pid) || distance(timed) == 0);
            ThreadAtMoment { aggregate, holds_gil }
        });
    }
    threads
}
