//! The health of a profile that was cut to its regions.
//!
//! Whole and truncated stacks are counted anew. What has no time, such as the expected count, is
//! scaled by the share that was kept. Lost samples all stay, since any may have been in a region.

use super::collector::Collector;
use crate::profile::graph::share;
use crate::profile::health::Shortfall;
use crate::profile::{Profile, Role};

pub fn settle(cut: &mut Profile, whole: &Profile, collector: &Collector) {
    let Some(mut health) = whole.health.clone() else { return };
    let (before, truncated_before) = (health.complete + health.truncated, health.truncated);
    (health.complete, health.truncated) = (0, 0);
    let (mut on_cpu, mut on_cpu_before) = (0, 0);
    for event in &mut health.events {
        let Some(index) = cut.events.iter().position(|known| known.name == event.name) else { continue };
        let (mut kept, read) = (0, event.taken.saturating_sub(event.lost));
        for tally in cut.tallies.iter().filter(|tally| tally.event as usize == index) {
            let stack = &cut.stacks[tally.stack as usize];
            let is_truncated = stack.native_truncated || stack.python_truncated;
            *(if is_truncated { &mut health.truncated } else { &mut health.complete }) += tally.samples;
            kept += tally.samples;
        }
        if cut.events[index].role != Role::Elapsed {
            (on_cpu, on_cpu_before) = (on_cpu + kept, on_cpu_before + read);
        }
        event.expected = share(event.expected, kept + event.lost, event.taken);
        event.taken = kept + event.lost;
    }
    let kept = health.complete + health.truncated;
    health.taken = kept + health.lost;
    health.expected = health.events.iter().map(|event| event.expected).sum();
    health.walked_in_kernel = share(kept, health.walked_in_kernel, before);
    health.finished_on_host = kept - health.walked_in_kernel;
    scale(&mut health.truncations, health.truncated, truncated_before);
    scale(&mut health.unnamed, kept, before);
    cut.run.cpu_seconds *= if on_cpu_before == 0 { 1.0 } else { on_cpu as f64 / on_cpu_before as f64 };

    let gap_us = collector.left_out.values().chain([&collector.regions]).map(|times| times.joined_gap_ns).max();
    let gap_us = gap_us.unwrap_or(0) as f64 / 1e3;
    let warnings = [
        (kept == 0 && before > 0, "no samples fell in a region; profile more work, or raise the frequency".to_owned()),
        (
            cut.timeline.overflowed,
            "there were too many samples to keep the time of each, so the counts are estimates; lower the frequency"
                .to_owned(),
        ),
        (
            cut.markers.overflowed,
            "the oldest markers were dropped, and spans among them label no samples; raise max_markers or min_duration"
                .to_owned(),
        ),
        (
            gap_us > 0.0,
            format!("there were so many regions that those up to {gap_us} µs apart were joined; profile their caller"),
        ),
    ];
    health.warnings.extend(warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)));
    health.warnings.extend(collector.fault.clone());
    cut.health = Some(health);
}

fn scale(shortfalls: &mut Vec<Shortfall>, part: u64, whole: u64) {
    for shortfall in shortfalls.iter_mut() {
        shortfall.samples = (shortfall.samples as f64 * part as f64 / whole.max(1) as f64).round() as u64;
    }
    shortfalls.retain(|shortfall| shortfall.samples > 0);
}
