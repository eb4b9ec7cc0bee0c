//! Works out, for each event, how many samples there should have been and what makes up for the rest.

use std::slice;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use sampler_ebpf::records::{Counters, MAX_EVENTS, WAIT_EVENT};
use sampler_profile::health::EventHealth;
use sampler_record::source::{SourceHealth, WaitCounts};
use sampler_record::{Sink, Source};

use super::EbpfSource;
use super::probes::Probes;
use crate::events::{Interval, Meaning};

const CAUSE_OF_SHORTFALL: &str = "a thread that wakes very often is also charged for the waking of its CPU, which --mode wall shows, and a busy hypervisor or another profiler can hide samples";

#[derive(Default)]
pub struct WindowCounts {
    /// What the kernel had counted at the window's start, and at the last look.
    at_start: Counters,
    latest: Counters,
    /// The descendants that attaching passed over, because the owner may not trace them.
    refused_at_start: u64,
    /// For each event whose rate was lowered, how many more samples the earlier rates gave, and a warning.
    slower_rates: [Option<(f64, String)>; MAX_EVENTS],
}

impl WindowCounts {
    pub fn first(refused_at_start: u64) -> Self {
        Self { refused_at_start, ..Self::default() }
    }

    pub fn next(&self) -> Self {
        Self { at_start: self.latest, ..Self::default() }
    }

    pub fn note_slower_rate(&mut self, event: usize, more_samples: f64, note: &str) {
        let earlier = self.slower_rates[event].take().map_or(0.0, |(samples, _)| samples);
        self.slower_rates[event] = Some((earlier + more_samples, format!("since a moment in the recording, {note}")));
    }

    fn warnings(&self, counters: &Counters) -> Vec<String> {
        let Counters { lost_processes, lost_waits, lost_uninterruptible, .. } = *counters;
        let lost = counters.lost_samples.iter().sum::<u64>().saturating_sub(lost_uninterruptible);
        let refused = counters.refused_processes + self.refused_at_start;
        let (processes, them) = if refused == 1 { ("process was", "it") } else { ("processes were", "them") };
        let counted = [
            (
                refused,
                format!(
                    "{refused} {processes} left out, with all below {them}, because you may not trace {them} (setuid, setgid, capabilities, not dumpable, or another user namespace); record with sudo to see {them}"
                ),
            ),
            (lost, format!("{lost} samples were lost because the profiler fell behind; lower --frequency")),
            (
                lost_uninterruptible,
                format!(
                    "{lost_uninterruptible} samples were lost on a CPU that kept interrupts off for many periods, or came online late; a lower --frequency loses fewer"
                ),
            ),
            (
                lost_waits,
                format!(
                    "{lost_waits} waits were lost because the profiler fell behind or there were too many threads; pick fewer processes"
                ),
            ),
            (
                lost_processes,
                format!(
                    "{lost_processes} processes were not followed because too many ran at once; pick fewer with --pid"
                ),
            ),
        ];
        let counted = counted.into_iter().filter(|(count, _)| *count > 0).map(|(_, warning)| warning);
        counted.chain(self.slower_rates.iter().flatten().map(|(_, warning)| warning.clone())).collect()
    }
}

impl EbpfSource {
    pub(super) fn allow_for_throttling(&mut self) {
        let events = self.perf_events.iter_mut().zip(&mut self.reader.weights);
        events.for_each(|(perf_event, weights)| weights.allow_for(&perf_event.new_pauses()));
    }

    /// The kernel's counts, less the samples that are still on their way. Those belong to the next window.
    pub(super) fn counters_so_far(&self) -> Result<Counters> {
        let mut counters = self.kernel.counters()?;
        let on_their_way = self.missing_samples(&counters);
        counters.taken_samples.iter_mut().zip(on_their_way).for_each(|(taken, missing)| *taken -= missing);
        Ok(counters)
    }

    /// What was in use for a moment as the recording ended is no leak, so the probes stay for a little longer.
    pub(super) fn wait_for_frees(&mut self, sink: &mut Sink) -> Result<()> {
        const GRACE: Duration = Duration::from_millis(250);
        let started = Instant::now();
        self.catch_up(sink);
        while self.probes.as_ref().is_some_and(Probes::has_running_targets) && started.elapsed() < GRACE {
            std::thread::sleep(GRACE / 25);
            self.flush(sink);
        }
        self.probes.iter().try_for_each(Probes::check_any)
    }

    /// The kernel's counts, once the last samples that it took have arrived.
    pub(super) fn final_counters(&mut self, sink: &mut Sink) -> Result<Counters> {
        const PATIENCE: Duration = Duration::from_millis(250);
        let started = Instant::now();
        loop {
            let counters = self.kernel.counters()?;
            if self.missing_samples(&counters).iter().all(|&missing| missing == 0) || started.elapsed() > PATIENCE {
                return Ok(counters);
            }
            std::thread::sleep(Duration::from_millis(1));
            self.flush(sink);
        }
    }

    /// For each event, the samples that the kernel has taken, and that are neither here nor known to be lost.
    fn missing_samples(&self, counters: &Counters) -> [u64; MAX_EVENTS + 1] {
        let accounted = |event: usize| self.reader.received[event] + counters.lost_samples[event];
        std::array::from_fn(|event| counters.taken_samples[event].saturating_sub(accounted(event)))
    }

    pub(super) fn health_at(&mut self, counters: Counters, cpu_time: Duration) -> SourceHealth {
        self.window.latest = counters;
        let counters = since(self.window.at_start, counters);
        let events = (0..self.samplings.len()).map(|index| self.event_health(index, &counters, cpu_time)).collect();
        let [seen, taken_samples, lost_samples] = [counters.runs, counters.taken_samples, counters.lost_samples]
            .map(|counts| counts[usize::from(WAIT_EVENT)]);
        let waits = WaitCounts { seen, lost: counters.lost_waits, taken_samples, lost_samples };
        let (probes, of_probes) = self.probes.as_ref().map(|probes| probes.health(&counters.probes, cpu_time)).unzip();
        SourceHealth {
            events,
            waits,
            probes,
            is_per_thread: self.is_per_task,
            cause_of_shortfall: CAUSE_OF_SHORTFALL,
            warnings: [self.window.warnings(&counters), of_probes.unwrap_or_default()].concat(),
        }
    }

    fn event_health(&mut self, index: usize, counters: &Counters, cpu_time: Duration) -> EventHealth {
        let (sampling, perf_event) = (&self.samplings[index], &mut self.perf_events[index]);
        let (count, taken, runs) = (perf_event.count(), counters.taken_samples[index], counters.runs[index]);
        let running_share = count.running_share();
        let at_earlier_rates = self.window.slower_rates[index].as_ref().map_or(0.0, |(samples, _)| *samples);
        let expected = match (sampling.expected_in(cpu_time), sampling.interval) {
            (Some(expected), _) => (expected + at_earlier_rates) * running_share,
            // The count is of all processes, so the targets are taken to have missed their share.
            (None, Interval::Period(_)) if sampling.event.meaning != Meaning::Clock => {
                taken as f64 * count.overflows.max(runs) as f64 / runs.max(1) as f64
            }
            (None, _) => taken as f64,
        };
        EventHealth {
            name: sampling.event.name.clone(),
            expected: expected.round() as u64,
            taken,
            lost: counters.lost_samples[index],
            throttled: perf_event.throttles,
            running_percent: 100.0 * running_share,
            scale: self.reader.weights[index].scale(running_share),
        }
    }
}

/// For a structure of counts.
pub(super) fn since<T: Pod>(earlier: T, mut now: T) -> T {
    let counts = cast_slice_mut::<_, u64>(slice::from_mut(&mut now)).iter_mut();
    counts.zip(cast_slice(&[earlier])).for_each(|(count, &earlier)| *count = count.saturating_sub(earlier));
    now
}
