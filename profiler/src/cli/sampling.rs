//! The options that choose what to sample, and how often.

use std::time::Duration;

use sampler_record::Mode;
use sampler_sources::events::{Preset, Rate};
use sampler_sources::{RecordOptions, Target};

use super::values;

#[derive(clap::Args)]
#[group(id = "sampling")]
#[command(next_help_heading = "Sampling")]
pub struct Arguments {
    /// What to sample, as perf spells it (repeatable); `sampler events` lists them [default: cycles; cpu-clock without a PMU]
    #[arg(short, long, value_name = "E")]
    event: Vec<String>,
    /// A set of hardware events, chosen for this CPU (repeatable); needs a PMU
    #[arg(long, value_parser = values::choice::<Preset>(), value_delimiter = ',')]
    preset: Vec<Preset>,
    /// What to measure: time on the CPU, off it, both, that of asyncio's tasks, or memory
    #[arg(long, value_parser = values::choice::<Mode>(), default_value = "cpu")]
    pub mode: Mode,
    /// One sample every N events (1e7), N bytes, or so much CPU time (1ms) [default: 1e7 for cycles, 131072 for memory, else 299 Hz]
    #[arg(short, long, visible_short_alias = 'c', value_name = "N", allow_negative_numbers = true, value_parser = values::interval)]
    interval: Option<Rate>,
    /// Samples for each second of CPU time
    #[arg(short = 'F', long, value_name = "HZ", allow_negative_numbers = true, conflicts_with = "interval", value_parser = values::frequency)]
    frequency: Option<Rate>,
    /// In wall mode, how long one callback may keep an event loop before that counts as a stall [default: 20ms]
    #[arg(long, value_name = "T", allow_negative_numbers = true, value_parser = values::duration)]
    stall: Option<Duration>,
    /// In memory mode, stop if the probes take more than this share of the target's time [default: 20]
    #[arg(long, value_name = "PERCENT", allow_negative_numbers = true, value_parser = clap::value_parser!(u8).range(1..=100))]
    max_overhead: Option<u8>,
    /// The rate where neither --interval nor --frequency is given. Unlike them, it is lowered to fit the kernel's cap.
    #[arg(long, hide = true, value_name = "HZ", value_parser = values::frequency)]
    pub default_frequency: Option<Rate>,
}

impl Arguments {
    /// Each option, and whether it is in use.
    pub fn usage(&self) -> [(&'static str, bool); 7] {
        [
            ("--event", !self.event.is_empty()),
            ("--preset", !self.preset.is_empty()),
            ("--mode", self.mode != Mode::default()),
            ("--interval", self.interval.is_some()),
            ("--frequency", self.frequency.is_some()),
            ("--stall", self.stall.is_some()),
            ("--max-overhead", self.max_overhead.is_some()),
        ]
    }

    pub fn options(&self, target: Target) -> RecordOptions {
        RecordOptions {
            events: self.event.clone(),
            presets: self.preset.clone(),
            mode: self.mode,
            rate: self.frequency.or(self.interval),
            default_rate: self.default_frequency,
            stall: self.stall,
            max_overhead: self.max_overhead,
            ..RecordOptions::new(target)
        }
    }
}
