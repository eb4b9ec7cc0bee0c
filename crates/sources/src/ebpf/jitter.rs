//! Sets each event's period on each CPU, so that samples are fair and stay below the kernel's cap.
//!
//! A fixed period would lock onto a program that has a period of its own. So after some dozens of
//! samples a CPU gets a new one, by turns a little longer and a little shorter than the mean, and each
//! sample weighs the period that it had. The kernel drops the unfinished period at each change. That is
//! half a period on average, which the next samples' weights make up for.
//!
//! A counter also starts a whole period from its overflow, and stands still while its CPU is idle, so
//! a command shorter than a period would never be sampled. The first period is therefore a random part
//! of the mean. Until it is replaced, only as many of its overflows are samples as the mean allows.

use std::time::{Duration, Instant};

use anyhow::Result;
use sampler_ebpf::periods::{PeriodState, UNIT_SCALE};
use sampler_record::processes::Processes;
use sampler_record::{Sink, Source};
use sampler_system::procfs;

use super::EbpfSource;
use super::kernel::{Kernel, SharedArray};
use crate::events::{EventScope, Interval, Meaning, PerfEvent, Sampling, max_sample_rate};

const CHECK_EVERY: Duration = Duration::from_millis(100);
/// A CPU keeps a period for this many of the targets' samples, or this many overflows in any process.
const SAMPLES_FOR_EACH_PERIOD: u64 = 32;
const OVERFLOWS_FOR_EACH_PERIOD: u64 = 1024;
/// A rate differs from the mean by between a fifth of this and all of it. One that was nearer would
/// drift too slowly through a program that runs at the mean rate.
const SPREAD: f64 = 0.15;
/// The same for events on threads, whose inherited copies keep their period for good.
const FIXED_SPREAD: f64 = 0.03;
/// The first period gives at most this many times the mean rate, and at most this rate.
const FIRST_SPEED_UP: f64 = 8.0;
const FIRST_HIGHEST_HZ: f64 = 4000.0;

pub struct Jitter {
    states: SharedArray<PeriodState>,
    cpu_slots: usize,
    stretches: Vec<Stretch>,
    cap: u64,
    last_check: Instant,
}

/// The time for which one event keeps one period on one CPU.
struct Stretch {
    event: usize,
    cpu: u32,
    started: Instant,
    is_first: bool,
    is_faster: bool,
}

impl Jitter {
    /// Gives each event its first period. The events must not be enabled yet.
    pub fn new(kernel: &mut Kernel, samplings: &[Sampling], perf_events: &mut [PerfEvent]) -> Result<Self> {
        let (cap, started) = (max_sample_rate().unwrap_or(u64::MAX), Instant::now());
        let (mut states, cpu_slots) = (kernel.take_period_states()?, kernel.cpu_slots as usize);
        (0..samplings.len() * cpu_slots).for_each(|slot| states.set(slot, PeriodState::as_reported()));
        let mut stretches = Vec::new();
        for (event, (sampling, perf_event)) in samplings.iter().zip(perf_events).enumerate() {
            for cpu in perf_event.cpus().collect::<Vec<_>>() {
                if let (Interval::Period(mean), Some(first)) = (sampling.interval, first_period(sampling, cap))
                    && perf_event.set_interval(cpu, Interval::Period(first)).is_ok()
                {
                    states.set(event * cpu_slots + cpu as usize, PeriodState::new(first, mean));
                }
                stretches.push(Stretch { event, cpu, started, is_first: true, is_faster: fastrand::bool() });
            }
        }
        Ok(Self { states, cpu_slots, stretches, cap, last_check: started })
    }

    /// Gives a new period to the CPUs that have had theirs for long enough, or with `all` to each.
    fn vary(&mut self, samplings: &[Sampling], perf_events: &mut [PerfEvent], all: bool) {
        for stretch in &mut self.stretches {
            let (sampling, slot) = (&samplings[stretch.event], stretch.event * self.cpu_slots + stretch.cpu as usize);
            let state = self.states.get(slot);
            // An event that samples every occurrence is exact.
            if sampling.interval == Interval::Period(1) || !(all || stretch.is_over(sampling, &state)) {
                continue;
            }
            let correction = stretch.correction(sampling, &state);
            let room = sampling.highest_hz().map_or(SPREAD, |hz| self.cap.min(100_000) as f64 / hz / correction - 1.0);
            let factor = random_factor(room.clamp(0.0, SPREAD), !stretch.is_faster);
            let interval = faster_by(sampling, factor * correction);
            // A PMU may refuse a period below its minimum, and then the old one stays.
            if perf_events[stretch.event].set_interval(stretch.cpu, interval).is_ok() {
                let mut next = if let Interval::Period(period) = interval {
                    PeriodState::new(period, period)
                } else {
                    PeriodState::as_reported()
                };
                next.weight_scale = (correction * UNIT_SCALE as f64).round() as u64;
                self.states.set(slot, next);
                (stretch.started, stretch.is_first, stretch.is_faster) = (Instant::now(), false, !stretch.is_faster);
            }
        }
    }
}

impl Stretch {
    fn is_over(&self, sampling: &Sampling, state: &PeriodState) -> bool {
        // A clock's short first period would go on waking an idle CPU, where its overflows are not counted.
        let is_wasteful = self.is_first && (sampling.event.meaning == Meaning::Clock || state.overflows >= 64);
        is_wasteful || state.samples >= SAMPLES_FOR_EACH_PERIOD || state.overflows >= OVERFLOWS_FOR_EACH_PERIOD
    }

    /// What the next stretch's weights must be multiplied by, if it has as many overflows as this one.
    fn correction(&self, sampling: &Sampling, state: &PeriodState) -> f64 {
        let is_clock = sampling.event.meaning == Meaning::Clock;
        let by_time = sampling.highest_hz().filter(|_| is_clock).map(|hz| hz * self.started.elapsed().as_secs_f64());
        let half_period = 0.5 / by_time.unwrap_or(state.overflows as f64).max(SAMPLES_FOR_EACH_PERIOD as f64);
        // The kernel's other software events do the opposite: after a change they overflow at once.
        if is_clock || sampling.event.is_hardware() { 1.0 + half_period } else { 1.0 - half_period }
    }
}

/// `None` where the event's rate is not known, or is too high to raise.
fn first_period(sampling: &Sampling, cap: u64) -> Option<u64> {
    let Interval::Period(mean) = sampling.interval else { return None };
    let speed_up = sampling.room_below(cap)?.min(FIRST_SPEED_UP).min(FIRST_HIGHEST_HZ / sampling.highest_hz()?);
    let Interval::Period(first) = faster_by(sampling, fastrand::f64().recip().min(speed_up)) else { return None };
    (speed_up > 1.0).then_some(first.min(mean))
}

fn random_factor(spread: f64, is_faster: bool) -> f64 {
    let distance = spread * (0.2 + 0.8 * fastrand::f64());
    if is_faster { 1.0 + distance } else { 1.0 - distance }
}

/// Rounds up or down at random, so that small numbers are right on average too.
fn faster_by(sampling: &Sampling, factor: f64) -> Interval {
    let rounded = |value: f64| ((value + fastrand::f64()) as u64).max(1);
    let step = sampling.event.period_step();
    match sampling.interval {
        Interval::Period(period) => {
            Interval::Period(rounded(period as f64 / factor / step as f64).min(i64::MAX as u64 / step) * step)
        }
        Interval::Frequency(hz) => Interval::Frequency(rounded(hz as f64 * factor)),
    }
}

pub fn threads_of(processes: &Processes) -> Vec<EventScope> {
    processes.pids().flat_map(procfs::threads).map(EventScope::Thread).collect()
}

/// Opens the run's event with this index, disabled.
pub fn open_perf_event(
    index: usize,
    sampling: &Sampling,
    scopes: &[EventScope],
    kernel: &mut Kernel,
) -> Result<PerfEvent> {
    let interval = opening_interval(sampling, matches!(scopes, [EventScope::Thread(_), ..]));
    PerfEvent::open(&sampling.event, interval, scopes, kernel.sample_program(index, sampling.event.is_hardware())?)
}

/// The interval to open an event with. On threads it cannot vary, so it is at least not a round number.
fn opening_interval(sampling: &Sampling, is_per_task: bool) -> Interval {
    let varies_now = is_per_task && sampling.interval != Interval::Period(1);
    let may_be_faster = max_sample_rate().and_then(|cap| sampling.room_below(cap)).is_none_or(|room| room > 1.0);
    faster_by(sampling, if varies_now { random_factor(FIXED_SPREAD, may_be_faster && fastrand::bool()) } else { 1.0 })
}

impl EbpfSource {
    /// Varies the periods, and slows the default rates if the kernel has lowered its cap.
    pub(super) fn vary_periods(&mut self, sink: &mut Sink) -> Result<()> {
        if self.is_paused || self.jitter.last_check.elapsed() < CHECK_EVERY {
            return Ok(());
        }
        self.jitter.last_check = Instant::now();
        let cap = max_sample_rate().unwrap_or(u64::MAX);
        let is_slower = std::mem::replace(&mut self.jitter.cap, cap) > cap && self.fit_to_cap(cap, sink)?;
        self.jitter.vary(&self.samplings, &mut self.perf_events, is_slower);
        Ok(())
    }

    /// Says whether a rate changed.
    fn fit_to_cap(&mut self, cap: u64, sink: &mut Sink) -> Result<bool> {
        let clocks = sink.processes.read_clocks();
        self.flush(sink);
        sink.processes.settle_clocks(&clocks);
        let (cpu_time, mut is_slower) = (sink.processes.cpu_time.total(), false);
        for (index, sampling) in self.samplings.iter_mut().enumerate() {
            let expected = sampling.expected_in(cpu_time).unwrap_or(0.0);
            let Some(note) = sampling.fit_to_cap(cap) else { continue };
            self.window.note_slower_rate(index, expected - sampling.expected_in(cpu_time).unwrap_or(0.0), &note);
            is_slower = true;
            if self.is_per_task {
                let scopes = threads_of(&sink.processes);
                let next = open_perf_event(index, sampling, &scopes, &mut self.kernel)?;
                self.perf_events[index].replace_with(next)?;
            }
        }
        Ok(is_slower)
    }
}
