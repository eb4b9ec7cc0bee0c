//! A thread's time on a CPU and waiting for one, and how many samples that calls for.

use std::fs::File;
use std::os::unix::fs::FileExt;

/// A thread's samples may be this many ahead of its CPU time, or behind, before one is dropped or counts for several.
const SLACK_SAMPLES: i64 = 2;
/// More unsampled CPU time than this, and than that of as many looks, is not put on the next stack that is seen.
const MOST_OWED_SAMPLES: u64 = 8;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub ran_ns: u64,
    /// Its waits for a CPU that have ended.
    pub queued_ns: u64,
    pub turns: u64,
}

impl Schedule {
    /// From a thread's `schedstat` in `/proc`. `None` once it is gone.
    pub fn read(schedstat: &File) -> Option<Self> {
        let mut bytes = [0; 80];
        let length = schedstat.read_at(&mut bytes, 0).ok()?;
        let mut numbers = str::from_utf8(&bytes[..length]).ok()?.split_whitespace().map(str::parse);
        let mut next = || numbers.next()?.ok();
        Some(Self { ran_ns: next()?, queued_ns: next()?, turns: next()? })
    }
}

/// Keeps a thread's samples up with its CPU time, however often it is found running.
pub struct Pace {
    /// The CPU time up to this reading has its samples.
    pub sampled_ns: u64,
    /// The time of the last look, and how long that was after the one before.
    looked_ns: u64,
    gap_ns: u64,
}

impl Pace {
    pub fn new(now_ns: u64, sampled_ns: u64) -> Self {
        Self { sampled_ns, looked_ns: now_ns, gap_ns: 0 }
    }

    pub fn note_look(&mut self, time_ns: u64) {
        self.gap_ns = time_ns.saturating_sub(std::mem::replace(&mut self.looked_ns, time_ns));
    }

    /// How many samples this look is to count for. That is `usual`, unless they have fallen behind or run ahead.
    pub fn take_samples(&mut self, period_ns: u64, ran_ns: u64, usual: i64) -> u64 {
        let most_owed_ns = MOST_OWED_SAMPLES.saturating_mul(period_ns.max(self.gap_ns));
        self.sampled_ns = self.sampled_ns.max(ran_ns.saturating_sub(most_owed_ns));
        let owed = (ran_ns as i64 - self.sampled_ns as i64) / period_ns as i64;
        let count = if owed <= -SLACK_SAMPLES { 0 } else { (owed - SLACK_SAMPLES).max(usual) as u64 };
        self.sampled_ns += count * period_ns;
        count
    }
}
