//! Leaves a run's start-up out of a comparison.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::profile::graph::share;
use crate::profile::{Profile, Role, Timeline};

pub(super) const APPROXIMATE: &str = "--skip ends in the thinned part of a timeline, so a stack that ran both before \
    and after has an approximate cost; skip less, or lower --frequency";

/// Drops what came before `start`.
pub fn skip(profile: &mut Profile, start: Duration) -> Result<()> {
    let Timeline { moments, overflowed, whole_until_ns } = &profile.timeline;
    ensure!(!moments.is_empty(), "--skip needs a timeline, which only a .pb.gz recording with samples has");
    let (left, start_ns) = (profile.run.duration_seconds - start.as_secs_f64(), start.as_nanos() as u64);
    ensure!(left > 0.0, "it lasts only {:.2} s; give a shorter --skip", profile.run.duration_seconds);
    if *overflowed && start_ns > *whole_until_ns {
        profile.health.iter_mut().for_each(|health| health.warnings.push(APPROXIMATE.to_owned()));
    }
    // By tally, the number and the weight of the moments that stay.
    let mut late = vec![(0, 0u64); profile.tallies.len()];
    for moment in moments {
        let early_ns = start_ns.saturating_sub(moment.time_ns);
        let is_stretch = profile.events[profile.tallies[moment.tally as usize].event as usize].role == Role::Elapsed;
        let weight = if is_stretch || early_ns == 0 { moment.weight.saturating_sub(early_ns) } else { 0 };
        let (count, sum) = &mut late[moment.tally as usize];
        (*count, *sum) = (*count + u64::from(weight > 0), sum.saturating_add(weight));
    }
    for (tally, (count, weight)) in profile.tallies.iter_mut().zip(late) {
        // A thinned moment does not say how many samples it stands for.
        let samples = if *overflowed { share(tally.samples, weight, tally.weight).max(count) } else { count };
        (tally.samples, tally.weight) = (samples, weight);
    }
    profile.run.duration_seconds = left;
    profile.run.coverage = profile.run.coverage.as_ref().map(|coverage| coverage.since(start_ns));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::health::Health;
    use crate::profile::{Event, Moment, Run, Tally};

    #[test]
    fn a_thinned_run_keeps_its_samples_and_warns_only_past_its_whole_part() {
        let moments = [(0, 0, 10), (10, 0, 10), (20, 1, 10), (50, 0, 30), (500, 1, 940)];
        let moments = moments.map(|(time_ns, tally, weight)| Moment { time_ns, tally, weight }).into();
        let profile = Profile {
            run: Run { duration_seconds: 1e-6, ..Run::default() },
            health: Some(Health::default()),
            events: vec![Event::recorded("cpu-clock", Role::CpuTime)],
            tallies: [5, 95]
                .map(|samples| Tally { event: 0, thread: 0, stack: 0, samples, weight: samples * 10 })
                .into(),
            timeline: Timeline { moments, overflowed: true, whole_until_ns: 30 },
            ..Profile::default()
        };
        let skipped = |start_ns| {
            let mut profile = profile.clone();
            skip(&mut profile, Duration::from_nanos(start_ns)).unwrap();
            (
                Vec::from_iter(profile.tallies.iter().map(|tally| (tally.samples, tally.weight))),
                profile.warnings().len(),
            )
        };
        assert_eq!(skipped(15), (vec![(3, 30), (95, 950)], 0));
        assert_eq!(skipped(100), (vec![(0, 0), (94, 940)], 1));
    }
}
