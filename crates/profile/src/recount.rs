//! The health of a part of a recording.
//!
//! Complete and truncated stacks are counted anew. What is known only of the whole recording is
//! scaled by the share that was kept. Lost samples all stay, since any may have been in that part.

use super::Profile;
use super::graph::share;
use super::health::{Health, Shortfall};

/// `health` is that of the recording that `cut` is a part of.
pub fn recount(health: &mut Health, cut: &mut Profile) {
    let (before, truncated_before) = (health.complete + health.truncated, health.truncated);
    (health.complete, health.truncated) = (0, 0);
    let (mut on_cpu, mut on_cpu_before) = (0, 0);
    for event in &mut health.events {
        let Some(index) = cut.events.iter().position(|known| known.name == event.name) else { continue };
        let (mut kept, read) = (0, event.taken.saturating_sub(event.lost));
        for aggregate in cut.aggregates.iter().filter(|aggregate| aggregate.event as usize == index) {
            let stack = &cut.stacks[aggregate.stack as usize];
            let is_truncated = stack.native_truncated || stack.python_truncated;
            *(if is_truncated { &mut health.truncated } else { &mut health.complete }) += aggregate.samples;
            kept += aggregate.samples;
        }
        if !cut.events[index].role.is_elapsed() {
            (on_cpu, on_cpu_before) = (on_cpu + kept, on_cpu_before + read);
        }
        event.expected = share(event.expected, kept + event.lost, event.taken);
        event.taken = kept + event.lost;
    }
    let kept = health.complete + health.truncated;
    health.taken = kept + health.lost;
    health.expected = health.events.iter().map(|event| event.expected).sum();
    health.walked_in_kernel = share(kept, health.walked_in_kernel, before);
    health.unwound_in_user_space = kept - health.walked_in_kernel;
    scale(&mut health.truncations, health.truncated, truncated_before);
    scale(&mut health.unnamed, kept, before);
    cut.run.cpu_seconds *= if on_cpu_before == 0 { 1.0 } else { on_cpu as f64 / on_cpu_before as f64 };
}

fn scale(shortfalls: &mut Vec<Shortfall>, part: u64, whole: u64) {
    for shortfall in shortfalls.iter_mut() {
        shortfall.samples = (shortfall.samples as f64 * part as f64 / whole.max(1) as f64).round() as u64;
    }
    shortfalls.retain(|shortfall| shortfall.samples > 0);
}
