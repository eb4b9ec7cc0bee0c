//! Keeps how long each call took, by name.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use sampler_profile::durations::Durations;

use super::name::Name;

/// A histogram takes up to some tens of kilobytes, and a program may make up a name for each span.
const MOST_NAMES: usize = 1 << 14;

#[derive(Clone, Default)]
pub struct CallTimes(IndexMap<Name, OfName, FxBuildHasher>);

#[derive(Clone, Default)]
struct OfName {
    durations: Durations,
    calls: u64,
    /// The times that it went on other than from an await.
    resumptions: u64,
}

impl CallTimes {
    pub fn add(&mut self, name: &Name, length_ns: u64) {
        if let Some(times) = self.of(name) {
            times.durations.add(length_ns);
            times.calls += 1;
        }
    }

    pub fn add_resumption(&mut self, name: &Name) {
        self.of(name).into_iter().for_each(|times| times.resumptions += 1);
    }

    /// A generator is resumed at least once for each call, and what was taken for a call is only its first step. A
    /// coroutine seems so only where it began before the region.
    pub fn by_name(&self) -> impl Iterator<Item = (&Name, Durations)> {
        let is_generator = |times: &OfName| 2 * times.resumptions >= times.calls;
        self.0.iter().map(move |(name, times)| {
            (name, if is_generator(times) { Durations::default() } else { times.durations.clone() })
        })
    }

    fn of(&mut self, name: &Name) -> Option<&mut OfName> {
        (self.0.len() < MOST_NAMES || self.0.contains_key(name)).then(|| self.0.entry(name.clone()).or_default())
    }
}
