//! How long the calls of one span or traced function took, as a histogram.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize, Serializer};

/// A length is rounded to this many binary digits, which moves it by less than 0.4%.
const KEPT_BITS: u32 = 8;

/// In nanoseconds, with awaits. It is empty for a generator, whose steps cannot be joined into calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Durations {
    /// By rounded length.
    #[serde(serialize_with = "serialize_in_order")]
    counts: FxHashMap<u64, u64>,
    sum: u64,
    longest: u64,
}

#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    #[serde(skip)]
    pub calls: u64,
    pub mean_seconds: f64,
    pub median_seconds: f64,
    pub p99_seconds: f64,
    pub max_seconds: f64,
}

impl Durations {
    #[inline]
    pub fn add(&mut self, length_ns: u64) {
        let step: u64 = 1 << length_ns.checked_ilog2().map_or(0, |highest| (highest + 1).saturating_sub(KEPT_BITS));
        *self.counts.entry((length_ns & !(step - 1)) + step / 2).or_default() += 1;
        (self.sum, self.longest) = (self.sum.saturating_add(length_ns), self.longest.max(length_ns));
    }

    pub fn append(&mut self, other: &Self) {
        for (&length, &count) in &other.counts {
            let sum = self.counts.entry(length).or_default();
            *sum = sum.saturating_add(count);
        }
        (self.sum, self.longest) = (self.sum.saturating_add(other.sum), self.longest.max(other.longest));
    }

    pub fn spread(&self) -> Option<Spread> {
        let calls = self.counts.values().fold(0u64, |sum, &count| sum.saturating_add(count));
        let counts = BTreeMap::from_iter(&self.counts);
        // The shortest length that this share of the calls does not exceed.
        let quantile = |percent: u128| {
            let mut left = (u128::from(calls) * percent).div_ceil(100);
            let (&&length, _) = counts.iter().find(|&(_, &&count)| {
                left = left.saturating_sub(count.into());
                left == 0
            })?;
            Some(length.min(self.longest) as f64 / 1e9)
        };
        Some(Spread {
            calls,
            mean_seconds: self.sum as f64 / 1e9 / calls.max(1) as f64,
            median_seconds: quantile(50)?,
            p99_seconds: quantile(99)?,
            max_seconds: self.longest as f64 / 1e9,
        })
    }
}

fn serialize_in_order<S: Serializer>(counts: &FxHashMap<u64, u64>, serializer: S) -> Result<S::Ok, S::Error> {
    BTreeMap::from_iter(counts).serialize(serializer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quantiles_of_two_joined_halves_are_those_of_the_whole() {
        let mut halves = [Durations::default(), Durations::default()];
        (1..=1000).for_each(|call: u64| halves[call as usize % 2].add(call * 1_000_000));
        let [mut whole, other] = halves;
        whole.append(&other);
        let Spread { calls, mean_seconds, median_seconds, p99_seconds, max_seconds } = whole.spread().unwrap();
        assert_eq!((calls, mean_seconds, max_seconds), (1000, 0.5005, 1.0));
        assert!((median_seconds / 0.5 - 1.0).abs() < 0.004 && (p99_seconds / 0.99 - 1.0).abs() < 0.004);
        assert!(Durations::default().spread().is_none());
    }
}
