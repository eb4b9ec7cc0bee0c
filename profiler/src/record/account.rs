//! Settles, for each event, how many samples there should have been and what makes up for the rest.

use bytemuck::cast;
use sampler_ebpf::records::{Counters, WAIT_EVENT};

use super::Settings;
use super::columns::OFF_CPU;
use super::reader::Reader;
use super::warnings::{event_warnings, run_warnings};
use super::window::Window;
use crate::events::{Meaning, Mode, Pace, Trigger};
use crate::profile::health::{EventHealth, Health, WaitHealth};

/// All but the counts of whole and truncated stacks, which need names.
pub fn settle(
    settings: &Settings,
    triggers: &mut [Trigger],
    reader: &Reader,
    counters: Counters,
    window: &Window,
) -> Health {
    let plan = &settings.plan;
    let (counters, cpu_time) = (since(window.earlier_counters, counters), reader.processes.cpu_time.total());
    let mut events = Vec::new();
    for (index, (sampling, trigger)) in plan.samplings.iter().zip(triggers).enumerate() {
        let (count, taken, runs) = (trigger.count(), counters.taken_samples[index], counters.runs[index]);
        let running_share = count.running_share();
        let at_earlier_rates = window.slower_rates[index].as_ref().map_or(0.0, |(samples, _)| *samples);
        let expected = match (sampling.expected_in(cpu_time), sampling.pace) {
            (Some(expected), _) => (expected + at_earlier_rates) * running_share,
            // The count is of all processes, so the targets are taken to have missed their share.
            (None, Pace::Every(_)) if sampling.event.meaning != Meaning::Clock => {
                taken as f64 * count.overflows.max(runs) as f64 / runs.max(1) as f64
            }
            (None, _) => taken as f64,
        };
        events.push(EventHealth {
            name: sampling.event.name.clone(),
            expected: expected.round() as u64,
            taken,
            lost: counters.lost_samples[index],
            throttled: trigger.throttles,
            running_percent: 100.0 * running_share,
            scale: reader.weights[index].scale(running_share),
        });
    }
    let wait = usize::from(WAIT_EVENT);
    let waits = (plan.mode != Mode::Cpu).then(|| {
        let (name, lost) = (OFF_CPU.to_owned(), counters.lost_samples[wait]);
        let taken = counters.taken_samples[wait].saturating_add_signed(reader.waits_taken_here);
        events.push(EventHealth {
            name,
            expected: taken,
            taken,
            lost,
            throttled: 0,
            running_percent: 100.0,
            scale: 1.0,
        });
        WaitHealth { seen: counters.runs[wait], lost: counters.lost_waits }
    });
    let sum = |field: fn(&EventHealth) -> u64| events.iter().map(field).sum();
    let mut health = Health {
        expected: sum(|event| event.expected),
        taken: sum(|event| event.taken),
        lost: sum(|event| event.lost),
        throttled: sum(|event| event.throttled),
        walked_in_kernel: reader.walked_in_kernel,
        finished_on_host: reader.finished_on_host,
        events,
        waits,
        ..Health::default()
    };
    let threads = if settings.per_task { reader.processes.count_threads() } else { 0 };
    health.warnings = plan
        .samplings
        .iter()
        .zip(&health.events)
        .flat_map(|(sampling, event)| event_warnings(event, sampling.event.meaning, plan, cpu_time, threads, window))
        .chain(run_warnings(&health, reader, &counters, window))
        .chain(window.missing_waits.clone())
        .chain(window.slower_rates.iter().flatten().map(|(_, warning)| warning.clone()))
        .collect();
    health
}

fn since(earlier: Counters, now: Counters) -> Counters {
    type Words = [u64; size_of::<Counters>() / 8];
    let (earlier, now): (Words, Words) = (cast(earlier), cast(now));
    cast::<Words, _>(std::array::from_fn(|index| now[index].saturating_sub(earlier[index])))
}
