//! The time that a virtual machine's host takes away from it.
//!
//! The clock samples that time, a thread's CPU time leaves it out, and every wake-up comes late by it. So while there
//! is much of it, what a target measures of itself is no truth to judge a recording by.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::read_text;

const MOST_ATTEMPTS: u32 = 4;
/// Of one CPU.
const HARMLESS_SHARE: f64 = 0.03;
const PROBE: Duration = Duration::from_secs(1);
const MOST_PROBES: u32 = 45;
/// What all tests together may spend on waiting and on further attempts.
static TIME_LEFT: Mutex<Duration> = Mutex::new(Duration::from_secs(12 * 60));

/// Counts from when it was made.
pub struct Steal {
    started: Instant,
    before: Duration,
}

fn since_boot() -> Duration {
    let hundredths = read_text("/proc/stat").split_whitespace().nth(8).and_then(|field| field.parse::<u64>().ok());
    Duration::from_millis(10 * hundredths.expect("the first line has the sums of all CPUs"))
}

impl Steal {
    /// Starts counting.
    pub fn start() -> Self {
        Self { started: Instant::now(), before: since_boot() }
    }

    /// Of one CPU.
    fn share(&self) -> f64 {
        since_boot().saturating_sub(self.before).div_duration_f64(self.started.elapsed())
    }

    /// Whether the host has taken so much that a failure may be due to it.
    pub fn has_disturbed(&self) -> bool {
        self.share() > HARMLESS_SHARE
    }

    /// Says that something is to run again, and gives the host some time to calm down.
    pub fn wait_for_calm(&self) {
        eprintln!("the host took away {:.0}% of a CPU during that attempt, so it runs again", 100.0 * self.share());
        let _ = (0..MOST_PROBES).any(|_| is_calm());
    }
}

/// Runs a test. If it fails while the host takes much time away, it is run again once the host is calm.
/// The last attempt counts, whatever the host did.
pub(crate) fn repeat_if_disturbed(test: impl Fn()) {
    for attempt in 1.. {
        let steal = Steal::start();
        let Err(failure) = catch_unwind(AssertUnwindSafe(&test)) else { return };
        if !steal.has_disturbed() || attempt == MOST_ATTEMPTS || TIME_LEFT.lock().unwrap().is_zero() {
            std::panic::resume_unwind(failure);
        }
        steal.wait_for_calm();
        let mut left = TIME_LEFT.lock().unwrap();
        *left = left.saturating_sub(steal.started.elapsed());
    }
}

/// An idle CPU loses nothing, so this both computes and wakes up.
fn is_calm() -> bool {
    const TURN: Duration = Duration::from_millis(2);
    let steal = Steal::start();
    while steal.started.elapsed() < PROBE {
        let turn = Instant::now();
        while turn.elapsed() < TURN {}
        std::thread::sleep(TURN);
    }
    !steal.has_disturbed()
}
