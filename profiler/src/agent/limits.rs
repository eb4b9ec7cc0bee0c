//! How much one caller may ask of the agent.

use std::time::Duration;

use sampler_sources::events::{Interval, Meaning, Sampling};
use serde::{Deserialize, Serialize};

use super::protocol::{Code, Refusal, StartRequest};

pub const LONGEST_REQUEST_BYTES: u64 = 64 << 10;
pub const MOST_PIDS: usize = 64;
pub const CONNECTIONS_FOR_EACH_USER: usize = 64;
pub const CONNECTIONS_IN_ALL: usize = 2048;
pub const KEPT_BYTES_FOR_EACH_USER: u64 = 256 << 20;
pub const KEPT_BYTES_IN_ALL: u64 = 2 << 30;
pub const RESULTS_IN_ALL: usize = 4096;
const DEFAULT_DURATION: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub runs_for_each_user: usize,
    pub runs_in_all: usize,
    pub starts_a_minute: usize,
    pub results_for_each_user: usize,
    pub highest_frequency: u64,
    pub longest_duration: Duration,
    /// How long a result stays, once its run and its targets have ended.
    pub keep_for: Duration,
    pub ignores_yama: bool,
}

impl Limits {
    pub fn duration_of(&self, start_request: &StartRequest) -> Result<Duration, Refusal> {
        let Some(seconds) = start_request.max_duration else { return Ok(DEFAULT_DURATION.min(self.longest_duration)) };
        Code::Malformed.unless(seconds > 0.0, "max_duration is not above zero; give a number of seconds")?;
        let longest = self.longest_duration.as_secs_f64();
        Code::Limit.unless(
            seconds <= longest,
            format_args!("the agent's limit for one run is {longest} s; give a shorter duration"),
        )?;
        Ok(Duration::from_secs_f64(seconds))
    }

    /// An event on each CPU interrupts every user's processes, so its rate is everyone's concern.
    pub fn check_rate(&self, sampling: &Sampling) -> Result<(), Refusal> {
        const FASTEST_CPU_HZ: u64 = 5_000_000_000;
        const CYCLES_FOR_EACH_OTHER_EVENT: u64 = 10;
        let (event, highest) = (&sampling.event, self.highest_frequency);
        let shortest = match event.meaning {
            Meaning::Clock => 1_000_000_000 / highest,
            Meaning::Cycles | Meaning::Instructions => FASTEST_CPU_HZ / highest,
            _ if event.is_hardware() => FASTEST_CPU_HZ / CYCLES_FOR_EACH_OTHER_EVENT / highest,
            // A software event is no interrupt, and costs other processes one lookup.
            _ => 1,
        };
        let is_allowed = match sampling.interval {
            Interval::Period(period) => period >= shortest,
            Interval::Frequency(hz) => hz <= highest,
        };
        Code::Limit.unless(
            is_allowed,
            format_args!(
                "{} could be sampled more often than the agent's limit of {highest} times a second; give a --frequency up to that, or use sudo",
                event.name
            ),
        )
    }
}
