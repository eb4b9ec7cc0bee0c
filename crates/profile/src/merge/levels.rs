//! Merges the memory that is held. Unlike time, it does not add up over the windows of one recording: what is
//! retained is the last window's, and the peak is the highest window's.

use indexmap::IndexMap;

use crate::{MemoryFacts, Profile, Resident, Role};

/// The samples and the weight of some aggregates, by their indexes.
type Amounts = Vec<(usize, u64, u64)>;

/// By the start of each recording.
#[derive(Default)]
pub struct Levels(IndexMap<i64, Level>);

/// One window's, or the best so far.
pub struct Level {
    recording: i64,
    started_unix_ns: i64,
    resident: Option<Resident>,
    retained: Amounts,
    peak: Amounts,
}

impl Level {
    /// Takes them out of `profile`, which keeps aggregates of no weight. They have no place on a merged timeline.
    pub fn take_from(profile: &mut Profile) -> Option<Self> {
        let MemoryFacts { followed_since_unix_ns: recording, resident } = profile.run.memory?;
        let Profile { aggregates, events, timeline, run, .. } = profile;
        let is_level = |aggregate: u32| events[aggregates[aggregate as usize].event as usize].role.is_level();
        timeline.timed_samples.retain(|timed_sample| !is_level(timed_sample.aggregate));
        let [retained, peak] = [Role::Retained, Role::Peak].map(|role| {
            let of_role = aggregates.iter_mut().enumerate().filter(|(_, one)| events[one.event as usize].role == role);
            of_role
                .map(|(index, one)| (index, std::mem::take(&mut one.samples), std::mem::take(&mut one.weight)))
                .collect()
        });
        Some(Self { recording, started_unix_ns: run.started_unix_ns, resident, retained, peak })
    }
}

impl Levels {
    /// `merged` gives the index that each of the window's aggregates has in the merged profile.
    pub fn add(&mut self, mut level: Level, merged: &[u32]) {
        level.retained.iter_mut().chain(&mut level.peak).for_each(|amount| amount.0 = merged[amount.0] as usize);
        let Some(known) = self.0.get_mut(&level.recording) else { return drop(self.0.insert(level.recording, level)) };
        let total = |amounts: &Amounts| amounts.iter().map(|amount| u128::from(amount.2)).sum::<u128>();
        // These are sums of several recordings, or parts of one window.
        if level.recording == 0 || level.started_unix_ns == known.started_unix_ns {
            known.retained.append(&mut level.retained);
            known.peak.append(&mut level.peak);
            known.resident = None;
            return;
        }
        if total(&level.peak) > total(&known.peak) {
            known.peak = level.peak;
        }
        if level.started_unix_ns > known.started_unix_ns {
            (known.started_unix_ns, known.resident, known.retained) =
                (level.started_unix_ns, level.resident, level.retained);
        }
    }

    pub fn put_into(self, merged: &mut Profile) {
        let recording = if self.0.len() == 1 { self.0[0].recording } else { 0 };
        let resident = self.0.values().map(|level| level.resident).reduce(|sum, more| Some(sum?.plus(more?)));
        merged.run.memory = resident.map(|resident| MemoryFacts { followed_since_unix_ns: recording, resident });
        for (index, samples, weight) in self.0.into_values().flat_map(|level| [level.retained, level.peak]).flatten() {
            let sum = &mut merged.aggregates[index];
            (sum.samples, sum.weight) = (sum.samples.saturating_add(samples), sum.weight.saturating_add(weight));
        }
    }
}
