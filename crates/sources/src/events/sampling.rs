//! Chooses the events of a run, and how often each one gives a sample.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sampler_ebpf::records::MAX_EVENTS;
use sampler_record::{Events, Mode, SampledEvent, TaskReadings};

use super::cpus::{has_hardware_counters, max_sample_rate, nominal_speed_hz, top_speed_hz};
use super::{Event, Machine, Meaning, resolve};
use crate::Backend;
use crate::memory::MemoryPlan;

const DEFAULT_CYCLES: u64 = 10_000_000;
/// Not a multiple of common timers' rates, so that samples do not keep step with them.
pub const DEFAULT_HZ: f64 = 299.0;
/// A default rate is at most this share of the kernel's cap. The kernel applies the cap to each tick,
/// and throttles an event that only reaches it.
const SHARE_OF_CAP: f64 = 1.0 / 3.0;
const CLOCK: &str = "cpu-clock";

/// How often the user wants a sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    Events(u64),
    Time(Duration),
}

/// How often an event overflows, in the terms of `perf_event_attr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interval {
    /// In the event's own unit: nanoseconds, for a clock.
    Period(u64),
    /// The kernel adjusts the period to keep this rate.
    Frequency(u64),
}

pub struct Sampling {
    pub event: Event,
    /// The mean. A source varies it.
    pub interval: Interval,
    /// The user chose no rate, so it follows the kernel's cap.
    is_default: bool,
}

const DEFAULT_TASK_INTERVAL: Duration = Duration::from_millis(10);
const DEFAULT_STALL: Duration = Duration::from_millis(20);

/// What a run samples. In wall mode the clock is first.
pub struct Plan {
    pub mode: Mode,
    pub samplings: Vec<Sampling>,
    pub tasks: Option<TaskReadings>,
    pub stall: Option<Duration>,
    pub memory: Option<MemoryPlan>,
    /// Notes for the user on choices that they might not expect.
    pub notes: Vec<String>,
}

impl Plan {
    /// With no `events`, cycles; or the clock where there is no PMU. `default_rate` is a command's own,
    /// for where the user gave no `rate`.
    pub fn new(
        mut events: Vec<Event>,
        mode: Mode,
        mut rate: Option<Rate>,
        default_rate: Option<Rate>,
        backend: Backend,
        machine: &Machine,
    ) -> Result<Self> {
        let mut notes = Vec::new();
        if mode == Mode::Wall {
            let own_clock = events.iter().position(|event| event.name == CLOCK).map(|index| events.remove(index));
            events.splice(..0, own_clock.map_or_else(|| resolve(CLOCK, machine), |clock| Ok(vec![clock]))?);
        } else if mode == Mode::Cpu && events.is_empty() {
            if backend != Backend::Ptrace && has_hardware_counters() {
                events = resolve("cycles", machine).unwrap_or_default();
            }
            if events.is_empty() {
                events = resolve(CLOCK, machine)?;
                let no_pmu = format!("no PMU here (no hardware counters), so sampling {CLOCK} in place of cycles");
                let mut parts = Vec::from_iter((backend != Backend::Ptrace).then_some(no_pmu));
                if let Some(Rate::Events(cycles)) = rate {
                    let (time, how) = cycles_as_time(cycles, nominal_speed_hz())?;
                    rate = Some(time);
                    parts.push(how);
                }
                notes.extend((!parts.is_empty()).then(|| parts.join("; ")));
            }
        }
        let mut samplings: Vec<Sampling> = Vec::new();
        for mut event in events {
            notes.append(&mut event.notices);
            if let Some(twin) = samplings.iter().find(|known| known.event.name == event.name) {
                ensure!(twin.event == event, "{} is given twice, with different settings; keep one", event.name);
                continue;
            }
            let mut rate = rate;
            if let (Mode::Wall, [], None, Some(Rate::Events(cycles))) = (mode, &samplings[..], event.period, rate) {
                let (time, how) = cycles_as_time(cycles, nominal_speed_hz())?;
                rate = Some(time);
                notes.push(format!("wall mode samples {CLOCK} in place of cycles; {how}"));
            }
            let is_default = rate.is_none() && event.period.is_none() && event.frequency.is_none();
            let mut sampling = Sampling { interval: interval_of(&event, rate.or(default_rate)), event, is_default };
            notes.extend(max_sample_rate().and_then(|cap| sampling.fit_to_cap(cap)));
            sampling.check_rate()?;
            samplings.push(sampling);
        }
        ensure!(samplings.len() <= MAX_EVENTS, "{} events are too many; give at most {MAX_EVENTS}", samplings.len());
        if mode == Mode::OffCpu && samplings.is_empty() && rate.is_some() {
            let note = "waits are timed and not sampled at a rate, so --frequency and --interval do nothing";
            notes.extend((backend != Backend::Ptrace).then(|| note.to_owned()));
        } else if rate.is_some()
            && !matches!(mode, Mode::Tasks | Mode::Memory)
            && samplings.iter().all(|Sampling { event, .. }| event.period.or(event.frequency).is_some())
        {
            notes.push("each event has a rate of its own, so --frequency and --interval do nothing".to_owned());
        }
        let tasks = match (mode, rate.or(default_rate)) {
            (Mode::Tasks, Some(Rate::Time(interval))) => Some(TaskReadings::Every(interval)),
            (Mode::Tasks, _) => {
                let is_for_nothing = rate.is_some() && samplings.is_empty();
                ensure!(!is_for_nothing, "tasks are read by the clock; give --interval as a time, such as 10ms");
                Some(TaskReadings::Every(DEFAULT_TASK_INTERVAL))
            }
            _ => None,
        };
        Ok(Self { mode, samplings, tasks, stall: (mode == Mode::Wall).then_some(DEFAULT_STALL), memory: None, notes })
    }

    /// As the recorder sees them. Opening an event may still make it less precise.
    pub fn events(&self) -> Events {
        let sampled = self.samplings.iter().map(|Sampling { event, .. }| SampledEvent {
            name: event.name.clone(),
            role: event.meaning.role(),
            is_precise: event.is_always_precise(),
        });
        Events { mode: self.mode, sampled: sampled.collect(), tasks: self.tasks, stall: self.stall }
    }
}

impl Rate {
    pub fn at_frequency(hz: f64) -> Result<Self> {
        let time = Duration::try_from_secs_f64(hz.recip()).ok().filter(|time| !time.is_zero());
        Ok(Self::Time(time.context("the frequency is out of range; give one such as 999")?))
    }
}

fn cycles_as_time(cycles: u64, speed_hz: Option<f64>) -> Result<(Rate, String)> {
    let speed_hz = speed_hz.context(
        "this CPU's speed is not known, so cycles cannot become time; give --interval as a time, such as 1ms",
    )?;
    let seconds = cycles as f64 / speed_hz;
    let how = format!("{cycles} cycles are {:.3} ms at the nominal {:.2} GHz", seconds * 1e3, speed_hz / 1e9);
    Ok((Rate::Time(Duration::from_secs_f64(seconds)), how))
}

fn interval_of(event: &Event, rate: Option<Rate>) -> Interval {
    let every = |hz: f64| Rate::Time(Duration::from_secs_f64(hz.recip()));
    let default = if event.meaning == Meaning::Cycles { Rate::Events(DEFAULT_CYCLES) } else { every(DEFAULT_HZ) };
    let own = event.period.map(Rate::Events).or(event.frequency.map(|hz| every(hz.max(1) as f64)));
    match own.or(rate).unwrap_or(default) {
        Rate::Events(period) => Interval::Period(period.clamp(1, i64::MAX as u64)),
        Rate::Time(time) if event.meaning == Meaning::Clock => {
            Interval::Period(time.as_nanos().clamp(1, i64::MAX as u128) as u64)
        }
        Rate::Time(time) => Interval::Frequency((time.as_secs_f64().recip().round() as u64).max(1)),
    }
}

impl Sampling {
    /// Samples for each second of the event's running, where that is known beforehand.
    fn hz(&self) -> Option<f64> {
        match (self.interval, self.event.meaning) {
            (Interval::Period(period_ns), Meaning::Clock) => Some(1e9 / period_ns as f64),
            (Interval::Period(_), _) => None,
            (Interval::Frequency(hz), _) => Some(hz as f64),
        }
    }

    /// The same, or for cycles what a CPU at its top speed gives.
    pub fn highest_hz(&self) -> Option<f64> {
        match (self.interval, self.event.meaning) {
            (Interval::Period(cycles), Meaning::Cycles) => Some(top_speed_hz() / cycles as f64),
            _ => self.hz(),
        }
    }

    /// How many times faster it could be sampled without being throttled, where that is known.
    pub fn room_below(&self, cap: u64) -> Option<f64> {
        self.highest_hz().map(|hz| SHARE_OF_CAP * cap as f64 / hz)
    }

    /// Slows a default rate that is too fast for the kernel's cap, and gives a note if it did.
    pub fn fit_to_cap(&mut self, cap: u64) -> Option<String> {
        let room = self.room_below(cap).filter(|&room| self.is_default && room < 0.99)?;
        let slower = match self.interval {
            Interval::Period(period) => Interval::Period((period as f64 / room).ceil() as u64),
            Interval::Frequency(hz) => Interval::Frequency(((hz as f64 * room) as u64).max(1)),
        };
        (std::mem::replace(&mut self.interval, slower) != slower).then(|| {
            format!(
                "kernel.perf_event_max_sample_rate is {cap}, so {} is sampled only about {:.0} times a second",
                self.event.name,
                self.highest_hz().unwrap_or(0.0)
            )
        })
    }

    fn check_rate(&self) -> Result<()> {
        let (hz, cap) = (self.hz().unwrap_or(0.0) as u64, max_sample_rate().unwrap_or(u64::MAX).min(100_000));
        ensure!(
            hz <= cap,
            "{hz} samples a second of {} is above this kernel's cap of {cap} (kernel.perf_event_max_sample_rate); use a lower --frequency or a longer --interval, or give each event a /period=N/ of its own",
            self.event.name
        );
        Ok(())
    }

    /// The samples that this much CPU time should give, for an event that goes on all of that time.
    pub fn expected_in(&self, cpu_time: Duration) -> Option<f64> {
        let Event { meaning, in_user, in_kernel, .. } = self.event;
        self.hz().filter(|_| meaning != Meaning::Other && in_user && in_kernel).map(|hz| hz * cpu_time.as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interval(meaning: Meaning, period: Option<u64>, rate: Option<Rate>) -> Interval {
        let clock = resolve(CLOCK, &Machine::this()).unwrap().remove(0);
        interval_of(&Event { meaning, period, ..clock }, rate)
    }

    #[test]
    fn each_kind_of_event_has_its_interval() {
        let millisecond = Some(Rate::Time(Duration::from_millis(1)));
        assert_eq!(interval(Meaning::Cycles, None, None), Interval::Period(10_000_000));
        assert_eq!(interval(Meaning::Cycles, None, millisecond), Interval::Frequency(1000));
        assert_eq!(interval(Meaning::Clock, None, None), Interval::Period(3_344_482));
        assert_eq!(interval(Meaning::Other, None, None), Interval::Frequency(299));
        assert_eq!(interval(Meaning::Other, Some(7), millisecond), Interval::Period(7));
    }

    #[test]
    fn only_a_default_rate_follows_the_cap() {
        let fitted = |interval, is_default, cap| {
            let mut sampling =
                Sampling { event: resolve(CLOCK, &Machine::this()).unwrap().remove(0), interval, is_default };
            (sampling.fit_to_cap(cap).is_some(), sampling.fit_to_cap(cap).is_some(), sampling.interval)
        };
        assert_eq!(fitted(Interval::Frequency(299), true, 250), (true, false, Interval::Frequency(83)));
        assert_eq!(fitted(Interval::Frequency(299), true, 1), (true, false, Interval::Frequency(1)));
        assert_eq!(fitted(Interval::Period(1_000_000), true, 1500), (true, false, Interval::Period(2_000_000)));
        assert_eq!(fitted(Interval::Frequency(299), true, 1000), (false, false, Interval::Frequency(299)));
        assert_eq!(fitted(Interval::Frequency(299), false, 300), (false, false, Interval::Frequency(299)));
    }

    #[test]
    fn cycles_become_time_at_the_nominal_speed() {
        assert_eq!(cycles_as_time(10_000_000, Some(2e9)).unwrap().0, Rate::Time(Duration::from_millis(5)));
        assert!(cycles_as_time(1, None).is_err());
    }
}
