//! Accounts for every sample of a window: how many there should have been, and why some fall short.

mod reasons;
mod warnings;

use sampler_profile::health::{EventHealth, Health, ProbeHealth, WaitHealth};

pub use self::reasons::{Truncation, Unsymbolized};
pub use self::warnings::UNREAD_TASKS;
use self::warnings::{event_warnings, run_warnings};
use crate::Sink;
use crate::events::{ALLOCATED, OFF_CPU, TASKS};
use crate::sink::AllocationCounts;
use crate::source::SourceHealth;

/// The window's health, except for the counts of whole and truncated stacks. Symbolizing adds those.
pub(crate) fn of_window(source: SourceHealth, sink: &Sink, was_paused: bool) -> Health {
    let SourceHealth { mut events, waits, probes, is_per_thread, cause_of_shortfall, warnings } = source;
    let exact = |name: &str, taken, lost| EventHealth {
        name: name.to_owned(),
        expected: taken,
        taken,
        lost,
        throttled: 0,
        running_percent: 100.0,
        scale: 1.0,
    };
    let walked_waits = waits.taken_samples.saturating_add_signed(sink.counts.more_waits);
    events.extend(sink.times_waits().then(|| exact(OFF_CPU, walked_waits, waits.lost_samples)));
    events.extend(sink.events.tasks.map(|_| exact(TASKS, sink.counts.tasks.taken, 0)));
    let AllocationCounts { taken: allocations, unfollowed, unfollowed_bytes } = sink.counts.allocations;
    events.extend(probes.as_ref().map(|probes| exact(ALLOCATED, allocations + probes.lost, probes.lost)));
    let sum = |field: fn(&EventHealth) -> u64| events.iter().map(field).sum();
    let mut health = Health {
        expected: sum(|event| event.expected),
        taken: sum(|event| event.taken),
        lost: sum(|event| event.lost),
        throttled: sum(|event| event.throttled),
        walked_in_kernel: sink.counts.walked_by_source,
        unwound_in_user_space: sink.counts.unwound_in_user_space + sink.counts.tasks.taken,
        discarded_chains: sink.events.tasks.map(|_| sink.counts.tasks.discarded),
        events,
        waits: sink.times_waits().then_some(WaitHealth { seen: waits.seen, lost: waits.lost }),
        probes: probes.map(|probes| ProbeHealth { unfollowed, unfollowed_bytes, ..probes }),
        ..Health::default()
    };
    let threads = if is_per_thread { sink.processes.count_threads() } else { 0 };
    let sampled = sink.events.sampled.iter().zip(&health.events);
    health.warnings = sampled
        .flat_map(|(sampled, event)| {
            event_warnings(event, sampled.role, sink, (threads, cause_of_shortfall), was_paused)
        })
        .chain(warnings)
        .chain(run_warnings(&health, sink, was_paused))
        .collect();
    health
}
