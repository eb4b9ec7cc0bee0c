//! Leaves a run's start-up out of a comparison.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::graph::share;
use crate::{Profile, Timeline};

pub(super) const APPROXIMATE: &str = "--skip ends in the thinned part of a timeline, so a stack that ran both before \
    and after has an approximate cost; skip less, or lower --frequency";

/// Drops what came before `start`.
pub fn skip(profile: &mut Profile, start: Duration) -> Result<()> {
    let Timeline { timed_samples, overflowed, whole_until_ns } = &profile.timeline;
    ensure!(!timed_samples.is_empty(), "--skip needs a timeline, which only a .pb.gz recording with samples has");
    let (left, start_ns) = (profile.run.duration_seconds - start.as_secs_f64(), start.as_nanos() as u64);
    ensure!(left > 0.0, "it lasts only {:.2} s; give a shorter --skip", profile.run.duration_seconds);
    if *overflowed && start_ns > *whole_until_ns {
        profile.health.iter_mut().for_each(|health| health.warnings.push(APPROXIMATE.to_owned()));
    }
    // By aggregate, the number and the weight of the timed samples that stay.
    let mut late = vec![(0, 0u64); profile.aggregates.len()];
    for timed_sample in timed_samples {
        let early_ns = start_ns.saturating_sub(timed_sample.time_ns);
        let is_stretch =
            profile.events[profile.aggregates[timed_sample.aggregate as usize].event as usize].role.is_elapsed();
        let weight = if is_stretch || early_ns == 0 { timed_sample.weight.saturating_sub(early_ns) } else { 0 };
        let (count, sum) = &mut late[timed_sample.aggregate as usize];
        (*count, *sum) = (*count + u64::from(weight > 0), sum.saturating_add(weight));
    }
    for (aggregate, (count, weight)) in profile.aggregates.iter_mut().zip(late) {
        // After subsampling, the timeline does not say how many samples each entry stands for.
        let samples = if *overflowed { share(aggregate.samples, weight, aggregate.weight).max(count) } else { count };
        (aggregate.samples, aggregate.weight) = (samples, weight);
    }
    profile.run.duration_seconds = left;
    profile.run.coverage = profile.run.coverage.as_ref().map(|coverage| coverage.since(start_ns));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::Health;
    use crate::{AggregatedSample, Event, Role, Run, TimedSample};

    #[test]
    fn a_subsampled_run_keeps_its_samples_and_warns_only_past_its_whole_part() {
        let timed_samples = [(0, 0, 10), (10, 0, 10), (20, 1, 10), (50, 0, 30), (500, 1, 940)];
        let timed_samples =
            timed_samples.map(|(time_ns, aggregate, weight)| TimedSample { time_ns, aggregate, weight }).into();
        let profile = Profile {
            run: Run { duration_seconds: 1e-6, ..Run::default() },
            health: Some(Health::default()),
            events: vec![Event::recorded("cpu-clock", Role::CpuTime)],
            aggregates: [5, 95]
                .map(|samples| AggregatedSample {
                    event: 0,
                    thread: 0,
                    labels: None,
                    stack: 0,
                    samples,
                    weight: samples * 10,
                })
                .into(),
            timeline: Timeline { timed_samples, overflowed: true, whole_until_ns: 30 },
            ..Profile::default()
        };
        let skipped = |start_ns| {
            let mut profile = profile.clone();
            skip(&mut profile, Duration::from_nanos(start_ns)).unwrap();
            (
                Vec::from_iter(profile.aggregates.iter().map(|aggregate| (aggregate.samples, aggregate.weight))),
                profile.warnings().len(),
            )
        };
        assert_eq!(skipped(15), (vec![(3, 30), (95, 950)], 0));
        assert_eq!(skipped(100), (vec![(0, 0), (94, 940)], 1));
    }
}
