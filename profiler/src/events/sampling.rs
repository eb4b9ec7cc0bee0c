//! Chooses the event and its period, and opens it.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use perf_event::events::{Hardware, Software};
use perf_event::{Builder, Counter, Sampler};

use super::cpus::{has_hardware_counters, max_sample_rate, nominal_speed_hz};
use crate::ids::Tid;

const DEFAULT_CYCLES: u64 = 10_000_000;
/// Not a multiple of common timers' rates, so that samples do not keep step with them.
const DEFAULT_HZ: f64 = 299.0;

/// How often the user wants a sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    Events(u64),
    Time(Duration),
}

#[derive(Clone, Copy)]
pub enum Sampling {
    Cycles {
        period: u64,
    },
    /// The kernel adjusts the period to keep the rate.
    CyclesAtRate {
        hz: u64,
    },
    Clock {
        period_ns: u64,
    },
}

/// What one event watches.
#[derive(Clone, Copy)]
pub enum Where {
    Cpu(u32),
    /// A thread, and the threads and processes that it starts.
    Thread(Tid),
}

impl Sampling {
    /// Cycles, or the clock where there is no PMU, and then a note that says so.
    pub fn choose(rate: Option<Rate>) -> Result<(Self, Option<String>)> {
        let (sampling, note) = Self::for_machine(rate, has_hardware_counters(), nominal_speed_hz)?;
        let wanted_hz = match sampling {
            Self::Cycles { .. } => 0,
            Self::CyclesAtRate { hz } => hz,
            Self::Clock { period_ns } => 1_000_000_000 / period_ns,
        };
        let cap = max_sample_rate().unwrap_or(u64::MAX).min(100_000);
        ensure!(
            wanted_hz <= cap,
            "{wanted_hz} samples a second is above this kernel's cap of {cap} (kernel.perf_event_max_sample_rate); use a lower --frequency or a longer --interval"
        );
        Ok((sampling, note))
    }

    fn for_machine(
        rate: Option<Rate>,
        has_pmu: bool,
        speed_hz: impl FnOnce() -> Option<f64>,
    ) -> Result<(Self, Option<String>)> {
        if has_pmu {
            let sampling = match rate.unwrap_or(Rate::Events(DEFAULT_CYCLES)) {
                Rate::Events(period) => Self::Cycles { period },
                Rate::Time(time) => Self::CyclesAtRate { hz: (time.as_secs_f64().recip().round() as u64).max(1) },
            };
            return Ok((sampling, None));
        }
        let mut note = "no PMU here (no hardware counters), so sampling cpu-clock in place of cycles".to_owned();
        let seconds = match rate {
            None => DEFAULT_HZ.recip(),
            Some(Rate::Time(time)) => time.as_secs_f64(),
            Some(Rate::Events(cycles)) => {
                let speed = speed_hz().context("this CPU's speed is not known, so cycles cannot become time; give --interval as a time, such as 1ms")?;
                note += &format!(
                    "; {cycles} cycles are {:.3} ms at the nominal {:.2} GHz",
                    1e3 * cycles as f64 / speed,
                    speed / 1e9
                );
                cycles as f64 / speed
            }
        };
        Ok((Self::Clock { period_ns: ((seconds * 1e9).round() as u64).clamp(1, i64::MAX as u64) }, Some(note)))
    }

    pub fn event_name(self) -> &'static str {
        if matches!(self, Self::Clock { .. }) { "cpu-clock" } else { "cycles" }
    }

    /// The samples that this much CPU time should give, if the rate is one in time.
    pub fn expected_in(self, cpu_time: Duration) -> Option<u64> {
        match self {
            Self::Cycles { .. } => None,
            Self::CyclesAtRate { hz } => Some((cpu_time.as_secs_f64() * hz as f64).round() as u64),
            Self::Clock { period_ns } => Some((cpu_time.as_nanos() as f64 / period_ns as f64).round() as u64),
        }
    }

    /// Opens the event, disabled, to run `program` on each sample.
    pub fn open(self, place: Where, program: BorrowedFd<'_>) -> io::Result<Trigger> {
        let mut builder = if matches!(self, Self::Clock { .. }) {
            Builder::new(Software::CPU_CLOCK)
        } else {
            Builder::new(Hardware::CPU_CYCLES)
        };
        match self {
            Self::Cycles { period } | Self::Clock { period_ns: period } => builder.sample_period(period),
            Self::CyclesAtRate { hz } => builder.sample_frequency(hz),
        };
        // Some PMUs refuse any filter that they do not need.
        builder.exclude_kernel(false).exclude_hv(false);
        // A CPU that idles has no tick to reset its count of samples, and would be throttled.
        builder.exclude_idle(matches!(self, Self::Clock { .. }));
        match place {
            Where::Cpu(cpu) => builder.any_pid().one_cpu(cpu as usize),
            Where::Thread(tid) => builder.observe_pid(tid.0.cast_signed()).any_cpu().inherit(true),
        };
        let mut counter = builder.build()?;
        counter.set_bpf(program.as_raw_fd())?;
        // An inherited event cannot have a buffer.
        Ok(if matches!(place, Where::Cpu(_)) {
            Trigger::Buffered(counter.sampled(8192)?)
        } else {
            Trigger::Bare(counter)
        })
    }
}

/// An open event. Samples never reach its buffer, but notices of throttling do.
pub enum Trigger {
    Buffered(Sampler),
    Bare(Counter),
}

impl Trigger {
    pub fn counter(&mut self) -> &mut Counter {
        match self {
            Self::Buffered(sampler) => sampler.as_counter_mut(),
            Self::Bare(counter) => counter,
        }
    }

    /// How often the kernel has paused the event since the last call.
    pub fn new_throttles(&mut self) -> u64 {
        const PERF_RECORD_THROTTLE: u32 = 5;
        let Self::Buffered(sampler) = self else { return 0 };
        std::iter::from_fn(|| sampler.next_record().map(|record| record.ty()))
            .filter(|&kind| kind == PERF_RECORD_THROTTLE)
            .count() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cycles_become_time_only_without_a_pmu() {
        let choose = |rate, has_pmu| Sampling::for_machine(rate, has_pmu, || Some(2e9)).unwrap();
        assert!(matches!(choose(None, true), (Sampling::Cycles { period: 10_000_000 }, None)));
        assert!(matches!(
            choose(Some(Rate::Time(Duration::from_millis(1))), true),
            (Sampling::CyclesAtRate { hz: 1000 }, None)
        ));
        assert!(matches!(choose(None, false), (Sampling::Clock { period_ns: 3_344_482 }, Some(_))));
        assert!(matches!(
            choose(Some(Rate::Events(10_000_000)), false),
            (Sampling::Clock { period_ns: 5_000_000 }, Some(_))
        ));
    }
}
