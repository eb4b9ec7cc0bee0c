//! The clock that samples and markers are timed by.

use std::time::Duration;

use nix::time::{ClockId, clock_getres, clock_gettime};

/// `CLOCK_MONOTONIC`.
pub fn now_ns() -> u64 {
    clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

/// The time from one of the kernel's timer ticks to the next.
pub fn tick() -> Duration {
    clock_getres(ClockId::CLOCK_MONOTONIC_COARSE).map_or(Duration::ZERO, Duration::from)
}
