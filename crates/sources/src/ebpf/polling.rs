//! Keeps the reader's wake-ups away from the samples, where they would skew the profile.
//!
//! A deferred sample wakes the reader, so that the kernel soon has the rules that it lacked. But with no
//! CPU to spare, that ends the target's turn just after a sample. More of its turns then hold a sample than
//! their length warrants. Some code, such as Java's, is deferred for good. When wake-ups keep giving the
//! kernel no new rule, the reader therefore looks at the ring at random moments instead.

use std::time::{Duration, Instant};

/// Polling starts after this many needless wake-ups, and ends when there has been none for this long.
const NEEDLESS_WAKE_UPS: u32 = 8;
const FORGOTTEN_AFTER: Duration = Duration::from_secs(1);
const MEAN_PAUSE: Duration = Duration::from_millis(6);

#[derive(Default)]
pub struct Polling {
    needless_wake_ups: u32,
    last_needless: Option<Instant>,
}

impl Polling {
    /// Takes note of a batch of records. Gives the new answer of [`Self::is_on`], if it has changed.
    pub fn note_batch(&mut self, had_deferred_samples: bool, gave_new_rules: bool) -> Option<bool> {
        let was_on = self.is_on();
        if had_deferred_samples && !gave_new_rules {
            self.needless_wake_ups = self.needless_wake_ups.saturating_add(1);
            self.last_needless = Some(Instant::now());
        } else if self.last_needless.is_some_and(|time| time.elapsed() > FORGOTTEN_AFTER) {
            *self = Self::default();
        }
        (self.is_on() != was_on).then_some(!was_on)
    }

    fn is_on(&self) -> bool {
        self.needless_wake_ups >= NEEDLESS_WAKE_UPS
    }

    /// The time until the next look. With exponential pauses, every moment is as likely as any other.
    pub fn pause(&self) -> Option<Duration> {
        self.is_on().then(|| MEAN_PAUSE.mul_f64(-(1.0 - fastrand::f64()).ln()))
    }
}
