//! Gives a profile its events, threads, aggregates and timeline.

use rustc_hash::FxHashMap;
use sampler_profile::intern::Interner;
use sampler_profile::{AggregatedSample, Profile, Role, TimedSample};

use super::labels;
use super::snapshot::Snapshot;
use crate::aggregation::threads;
use crate::source::SampleKind;

pub fn fill_in(profile: &mut Profile, snapshot: &Snapshot) {
    let Snapshot { stacks: raw, events, health, run, .. } = snapshot;
    (profile.events, profile.threads) = (events.of_profile(), threads::named(&raw.threads));
    let (of_stacks, mut label_sets) = (labels::of_stacks(profile, raw), Interner::default());
    let of_threads: Vec<_> =
        raw.threads.iter().map(|thread| labels::of_thread(thread, &snapshot.pod_containers)).collect();
    let scaled = |kind: SampleKind, weight: u64| match kind {
        SampleKind::Event(index) => (weight as f64 * health.events[usize::from(index)].scale).round() as u64,
        _ => weight,
    };
    let mut columns_of = FxHashMap::default();
    let mut aggregates_of = Vec::new();
    for (&(event, thread, stack), count) in &raw.counts {
        let (first, samples, weight) = (profile.aggregates.len(), count.samples, scaled(event, count.weight));
        // A wait from an earlier window may have had no time in this one.
        let columns = columns_of.entry(event).or_insert_with(|| events.counted_for(event));
        let columns = columns.iter().copied().filter(|_| samples > 0 || count.weight > 0);
        let labels = [&of_threads[thread as usize][..], &of_stacks[stack as usize]].concat();
        let labels = (!labels.is_empty()).then(|| label_sets.insert_full(labels).0 as u32);
        profile.aggregates.extend(columns.map(|event| AggregatedSample {
            event,
            thread,
            labels,
            stack,
            samples,
            weight,
        }));
        aggregates_of.push((event, first..profile.aggregates.len()));
    }
    profile.label_sets = label_sets.into_iter().collect();

    let Some(timeline) = &raw.timeline else { return };
    let mut whole_until_ns = u64::MAX;
    for timed_sample in timeline.timed_samples() {
        let (event, aggregates) = aggregates_of[timed_sample.aggregate as usize].clone();
        let weight = scaled(event, timed_sample.weight);
        // A clock's sample comes at the end of the time that it stands for.
        let is_clock = profile.events[profile.aggregates[aggregates.end - 1].event as usize].role == Role::CpuTime;
        let time_ns = timed_sample.time_ns.saturating_sub(run.started_monotonic_ns + if is_clock { weight } else { 0 });
        if timeline.subsampled_from_ns().is_some_and(|from_ns| timed_sample.time_ns >= from_ns) {
            whole_until_ns = whole_until_ns.min(time_ns);
        }
        profile.timeline.timed_samples.extend(aggregates.map(|aggregate| TimedSample {
            time_ns,
            aggregate: aggregate as u32,
            weight,
        }));
    }
    profile.timeline.timed_samples.sort_by_key(|timed_sample| timed_sample.time_ns);
    if let Some(from_ns) = timeline.subsampled_from_ns() {
        profile.timeline.overflowed = true;
        profile.timeline.whole_until_ns = whole_until_ns.min(from_ns.saturating_sub(run.started_monotonic_ns));
    }
}
