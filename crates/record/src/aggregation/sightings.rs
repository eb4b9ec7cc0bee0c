//! When each address of generated code was sampled, since it may hold other code at another time.
//!
//! A runtime may buffer its jitdump for minutes, so the recorder cannot know when code was replaced.
//! It keeps the times for the symbolizer. At first each sample has its own. As they accumulate, ever
//! longer periods share one, so that memory grows only with the logarithm of the duration.

use rustc_hash::FxHashMap;
use sampler_symbolize::FileAddress;
use sampler_symbolize::symbols::Sighting;

use crate::address_space::ModuleId;

/// After this many sightings, the period that shares one doubles.
const SIGHTINGS_PER_DOUBLING: usize = 1 << 15;
/// The first period is about four milliseconds.
const FIRST_PERIOD_BITS: usize = 21;

/// The default is for code whose name does not depend on the time.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SightingId(u32);

#[derive(Clone, Default)]
pub struct Sightings {
    all: Vec<Sighting>,
    latest: FxHashMap<(ModuleId, FileAddress), SightingId>,
}

impl Sightings {
    /// No code in the module is known to have been replaced after `unchanged_since_ns`.
    pub fn note(
        &mut self,
        module: ModuleId,
        address: FileAddress,
        time_ns: u64,
        unchanged_since_ns: u64,
    ) -> SightingId {
        let doublings = self.all.len() / SIGHTINGS_PER_DOUBLING;
        let bits = if doublings == 0 { 0 } else { (FIRST_PERIOD_BITS + doublings).min(63) };
        if let Some(&id) = self.latest.get(&(module, address)) {
            let seen = &mut self.all[id.0 as usize - 1];
            if seen.first_ns.min(time_ns) >= unchanged_since_ns || seen.first_ns >> bits == time_ns >> bits {
                *seen = Sighting { first_ns: seen.first_ns.min(time_ns), last_ns: seen.last_ns.max(time_ns) };
                return id;
            }
        }
        let id = self.add(Sighting { first_ns: time_ns, last_ns: time_ns });
        self.latest.insert((module, address), id);
        id
    }

    /// Copies one of an earlier window's.
    pub fn carry_over(&mut self, earlier: &Self, id: SightingId) -> SightingId {
        if id == SightingId::default() { id } else { self.add(earlier.get(id)) }
    }

    pub fn get(&self, id: SightingId) -> Sighting {
        id.0.checked_sub(1).map(|index| self.all[index as usize]).unwrap_or_default()
    }

    fn add(&mut self, sighting: Sighting) -> SightingId {
        self.all.push(sighting);
        SightingId(self.all.len() as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_of_samples_takes_bounded_memory_and_each_lies_within_its_sighting() {
        let mut sightings = Sightings::default();
        for sample in 0..3_600_000 {
            let time_ns = sample * 1_000_000;
            let id = sightings.note(ModuleId(0), FileAddress(sample % 50), time_ns, u64::MAX);
            let seen = sightings.get(id);
            assert!((seen.first_ns..=seen.last_ns).contains(&time_ns) && time_ns - seen.first_ns <= time_ns / 500);
        }
        assert!(sightings.all.len() < 400_000, "{}", sightings.all.len());
    }
}
