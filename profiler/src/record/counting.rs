//! Gives a profile its events, threads, tallies and timeline.

use super::columns::columns_of;
use super::snapshot::Snapshot;
use super::threads;
use crate::profile::{Moment, Profile, Role, Tally};

pub fn fill_in(profile: &mut Profile, snapshot: &Snapshot) {
    let Snapshot { stacks: raw, mode, events, health, run, .. } = snapshot;
    (profile.events, profile.threads) = (events.clone(), threads::named(&raw.threads));

    let scaled = |event: u8, weight: u64| {
        (weight as f64 * health.events.get(usize::from(event)).map_or(1.0, |event| event.scale)).round() as u64
    };
    let mut tallies_of = Vec::new();
    for (&(event, thread, stack), count) in &raw.counts {
        let (first, samples, weight) = (profile.tallies.len(), count.samples, scaled(event, count.weight));
        // A wait from an earlier window may have had no time in this one.
        let columns = columns_of(event, *mode).into_iter().filter(|_| samples > 0 || count.weight > 0);
        profile.tallies.extend(columns.map(|event| Tally { event, thread, stack, samples, weight }));
        tallies_of.push((event, first..profile.tallies.len()));
    }

    let Some(timeline) = &raw.timeline else { return };
    let mut whole_until_ns = u64::MAX;
    for moment in timeline.moments() {
        let (event, tallies) = tallies_of[moment.tally as usize].clone();
        let weight = scaled(event, moment.weight);
        // A clock's sample comes at the end of the time that it stands for.
        let is_clock = profile.events[profile.tallies[tallies.end - 1].event as usize].role == Role::CpuTime;
        let time_ns = moment.time_ns.saturating_sub(run.started_monotonic_ns + if is_clock { weight } else { 0 });
        if timeline.thinned_from_ns().is_some_and(|from_ns| moment.time_ns >= from_ns) {
            whole_until_ns = whole_until_ns.min(time_ns);
        }
        profile.timeline.moments.extend(tallies.map(|tally| Moment { time_ns, tally: tally as u32, weight }));
    }
    profile.timeline.moments.sort_by_key(|moment| moment.time_ns);
    if let Some(from_ns) = timeline.thinned_from_ns() {
        profile.timeline.overflowed = true;
        profile.timeline.whole_until_ns = whole_until_ns.min(from_ns.saturating_sub(run.started_monotonic_ns));
    }
}
