//! Scales an event's weights, to correct for the time in which it was throttled or multiplexed.

/// For an event that had a counter for `running_share` of the time. Throttling hid `hidden_per_seen` times what was seen.
pub fn scale_for(running_share: f64, hidden_per_seen: f64) -> f64 {
    let turns = if running_share > 0.0 { running_share.recip() } else { 1.0 };
    turns * (1.0 + hidden_per_seen)
}

/// One event's weight, and what throttling is thought to have hidden.
#[derive(Default)]
pub struct Weights {
    /// By CPU, since the last look for pauses.
    recent: Vec<u64>,
    seen: u128,
    hidden: f64,
}

impl Weights {
    pub fn add(&mut self, cpu: u32, weight: u64) {
        self.recent.resize(self.recent.len().max(cpu as usize + 1), 0);
        self.recent[cpu as usize] += weight;
        self.seen += u128::from(weight);
    }

    /// Assumes that a CPU did the same work while its event was throttled as in between.
    pub fn allow_for(&mut self, pauses: &[(u32, f64)]) {
        for &(cpu, share) in pauses {
            let share = share.min(0.99);
            self.hidden += self.recent.get(cpu as usize).map_or(0.0, |&weight| weight as f64 * share / (1.0 - share));
        }
        self.recent.fill(0);
    }

    pub fn scale(&self, running_share: f64) -> f64 {
        scale_for(running_share, self.hidden / self.seen.max(1) as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_count_where_the_samples_were() {
        let mut weights = Weights::default();
        weights.add(1, 100);
        weights.allow_for(&[(0, 0.9), (1, 0.75)]);
        weights.add(1, 200);
        weights.allow_for(&[]);
        assert_eq!(weights.scale(1.0), 2.0);
        assert_eq!(weights.scale(0.5), 4.0);
    }
}
