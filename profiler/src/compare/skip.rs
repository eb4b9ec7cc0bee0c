//! Leaves a run's start-up out of a comparison.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::profile::{Profile, Role, Timeline};

/// Drops what came before `start`.
pub fn skip(profile: &mut Profile, start: Duration) -> Result<()> {
    let Timeline { moments, .. } = &profile.timeline;
    ensure!(!moments.is_empty(), "--skip needs a timeline, which only a .pb.gz recording with samples has");
    let left = profile.run.duration_seconds - start.as_secs_f64();
    ensure!(left > 0.0, "it lasts only {:.2} s; give a shorter --skip", profile.run.duration_seconds);
    profile.tallies.iter_mut().for_each(|tally| (tally.samples, tally.weight) = (0, 0));
    for moment in moments {
        let tally = &mut profile.tallies[moment.tally as usize];
        let early_ns = (start.as_nanos() as u64).saturating_sub(moment.time_ns);
        let is_stretch = profile.events[tally.event as usize].role == Role::Elapsed;
        let weight = if is_stretch || early_ns == 0 { moment.weight.saturating_sub(early_ns) } else { 0 };
        (tally.samples, tally.weight) = (tally.samples + u64::from(weight > 0), tally.weight.saturating_add(weight));
    }
    profile.run.duration_seconds = left;
    Ok(())
}
