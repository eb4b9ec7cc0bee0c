//! Settles, for each event, how many samples there should have been and what makes up for the rest.

use std::time::Duration;

use bytemuck::cast;
use sampler_ebpf::records::{Counters, WAIT_EVENT};

use super::reader::Reader;
use super::window::Window;
use crate::events::{Meaning, Mode, Pace, Plan, Sampling, Trigger};
use crate::profile::health::{EventHealth, Health, WaitHealth};
use crate::profile::{Event, Role};

const OFF_CPU: &str = "off-cpu";

/// The profile's events: the mode's own, and then those of the plan.
pub fn events_of(plan: &Plan) -> Vec<Event> {
    let elapsed: &[&str] = match plan.mode {
        Mode::Cpu => &[],
        Mode::OffCpu => &[OFF_CPU],
        Mode::Wall => &["wall", OFF_CPU],
    };
    let sampled = plan.samplings.iter().map(|Sampling { event, .. }| {
        let role = match event.meaning {
            Meaning::Cycles => Role::Cycles,
            Meaning::Instructions => Role::Instructions,
            Meaning::Clock => Role::CpuTime,
            Meaning::Other => Role::Other,
        };
        Event::recorded(&event.name, role)
    });
    elapsed.iter().map(|name| Event::recorded(name, Role::Elapsed)).chain(sampled).collect()
}

/// The profile's events that a sample of the kernel's `event` counts for.
pub fn columns_of(event: u8, mode: Mode) -> Vec<u32> {
    match (mode, event) {
        (Mode::Cpu, _) => vec![event.into()],
        (Mode::OffCpu, WAIT_EVENT) => vec![0],
        (Mode::OffCpu, _) => vec![u32::from(event) + 1],
        (Mode::Wall, WAIT_EVENT) => vec![0, 1],
        (Mode::Wall, 0) => vec![0, 2],
        (Mode::Wall, _) => vec![u32::from(event) + 2],
    }
}

/// One event's weight, and what throttling is thought to have hidden.
#[derive(Default)]
pub struct Weights {
    /// By CPU, since the last look for pauses.
    recent: Vec<u64>,
    seen: u128,
    hidden: f64,
}

impl Weights {
    pub fn add(&mut self, cpu: u32, weight: u64) {
        self.recent.resize(self.recent.len().max(cpu as usize + 1), 0);
        self.recent[cpu as usize] += weight;
        self.seen += u128::from(weight);
    }

    /// Takes a CPU to have gone on, while its event was paused, as it did in between.
    pub fn allow_for(&mut self, pauses: &[(u32, f64)]) {
        for &(cpu, share) in pauses {
            let share = share.min(0.99);
            self.hidden += self.recent.get(cpu as usize).map_or(0.0, |&weight| weight as f64 * share / (1.0 - share));
        }
        self.recent.fill(0);
    }

    fn scale(&self, running_share: f64) -> f64 {
        let turns = if running_share > 0.0 { running_share.recip() } else { 1.0 };
        turns * (1.0 + self.hidden / self.seen.max(1) as f64)
    }
}

/// All but the counts of whole and truncated stacks, which need names.
pub fn settle(plan: &Plan, triggers: &mut [Trigger], reader: &Reader, counters: Counters, window: &Window) -> Health {
    let (counters, cpu_time) = (since(window.earlier_counters, counters), reader.processes.cpu_time.total());
    let taken = |event: usize| reader.stacks.samples_of(event as u8) + counters.lost_samples[event];
    let mut events = Vec::new();
    for (index, (sampling, trigger)) in plan.samplings.iter().zip(triggers).enumerate() {
        let (count, taken, runs) = (trigger.count(), taken(index), counters.runs[index]);
        let expected = match (sampling.expected_in(cpu_time), sampling.pace) {
            (Some(expected), _) => expected * count.running_share,
            // The count is of all processes, so the targets are taken to have missed their share.
            (None, Pace::Every(period)) if sampling.event.meaning != Meaning::Clock => {
                taken as f64 * (count.events / period).max(runs) as f64 / runs.max(1) as f64
            }
            (None, _) => taken as f64,
        };
        events.push(EventHealth {
            name: sampling.event.name.clone(),
            expected: expected.round() as u64,
            taken,
            lost: counters.lost_samples[index],
            throttled: trigger.throttles,
            running_percent: 100.0 * count.running_share,
            scale: reader.weights[index].scale(count.running_share),
        });
    }
    let wait = usize::from(WAIT_EVENT);
    let waits = (plan.mode != Mode::Cpu).then(|| {
        let (name, taken, lost) = (OFF_CPU.to_owned(), taken(wait), counters.lost_samples[wait]);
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
    health.warnings = plan
        .samplings
        .iter()
        .zip(&health.events)
        .flat_map(|(sampling, event)| event_warnings(event, sampling.event.meaning, plan, cpu_time, window))
        .chain(run_warnings(&health, reader, &counters, window))
        .chain(window.missing_waits.clone())
        .collect();
    health
}

fn since(earlier: Counters, now: Counters) -> Counters {
    type Words = [u64; size_of::<Counters>() / 8];
    let (earlier, now): (Words, Words) = (cast(earlier), cast(now));
    cast::<Words, _>(std::array::from_fn(|index| now[index].saturating_sub(earlier[index])))
}

fn those_that_apply<const N: usize>(warnings: [(bool, String); N]) -> impl Iterator<Item = String> {
    warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning))
}

fn event_warnings(
    event: &EventHealth,
    meaning: Meaning,
    plan: &Plan,
    cpu_time: Duration,
    window: &Window,
) -> impl Iterator<Item = String> {
    let EventHealth { ref name, expected, taken, throttled, running_percent, scale, .. } = *event;
    // Chance alone moves a count by about its square root.
    let falls_short = (taken as f64) < 0.9 * expected as f64 - 4.0 * (expected as f64).sqrt();
    let is_empty = taken == 0 && !falls_short && running_percent > 0.0 && !window.was_paused;
    let cpu_ms = cpu_time.as_secs_f64() * 1e3;
    those_that_apply([
        (
            is_empty && meaning != Meaning::Other && plan.mode == Mode::Cpu,
            format!(
                "no samples: the target used no CPU, or too little ({cpu_ms:.1} ms); record while it works, raise --frequency, or see its waits with --mode wall"
            ),
        ),
        (
            is_empty && meaning == Meaning::Other,
            format!(
                "no samples of {name}: the target caused none, or fewer than one interval; record for longer, or lower --interval"
            ),
        ),
        (
            falls_short,
            format!(
                "{name}: only {taken} of {expected} expected samples were taken; another profiler, throttling or a busy hypervisor can hide samples, so try another --frequency"
            ),
        ),
        (
            throttled > 0,
            format!(
                "the kernel throttled sampling of {name} {throttled} times, so its counts are scaled by {scale:.2} and busy moments are under-counted; lower --frequency"
            ),
        ),
        (
            running_percent < 99.0,
            format!(
                "{name} had a counter for only {running_percent:.0}% of the time, so its counts are scaled by {scale:.2}; sample fewer events at once"
            ),
        ),
    ])
}

fn run_warnings(
    health: &Health,
    reader: &Reader,
    counters: &Counters,
    window: &Window,
) -> impl Iterator<Item = String> {
    let (lost, Counters { lost_processes, lost_waits, .. }) = (health.lost, *counters);
    let refused = counters.refused_processes + window.refused_at_start;
    let is_empty = health.taken == 0 && reader.stacks.counts.values().all(|count| count.weight == 0);
    let (processes, them) = if refused == 1 { ("process was", "it") } else { ("processes were", "them") };
    those_that_apply([
        (is_empty && window.was_paused, "no samples: the recording was paused; resume it while the target works".to_owned()),
        (refused > 0, format!("{refused} {processes} left out, with all below {them}, because you may not trace {them} (setuid, setgid, capabilities, not dumpable, or another user namespace); record with sudo to see {them}")),
        (health.waits.is_some() && is_empty && !window.was_paused, "no waits: the target never left its CPU; see what it does with --mode cpu".to_owned()),
        (lost > 0, format!("{lost} samples were lost because the profiler fell behind; lower --frequency")),
        (lost_waits > 0, format!("{lost_waits} waits were lost because the profiler fell behind or there were too many threads; pick fewer processes")),
        (lost_processes > 0, format!("{lost_processes} processes were not followed because too many ran at once; pick fewer with --pid")),
        (reader.processes.lost_events, "some changes of mappings were missed because the profiler fell behind, so short-lived processes may lack names".to_owned()),
        (reader.publisher.ran_out_of_room || reader.publisher.rows.ran_out_of_room, "the kernel's unwind tables filled up, so more stacks were copied to the host; they are still whole".to_owned()),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_count_where_the_samples_were() {
        let mut weights = Weights::default();
        weights.add(1, 100);
        weights.allow_for(&[(0, 0.9), (1, 0.75)]);
        weights.add(1, 200);
        weights.allow_for(&[]);
        assert_eq!(weights.scale(1.0), 2.0);
        assert_eq!(weights.scale(0.5), 4.0);
    }
}
