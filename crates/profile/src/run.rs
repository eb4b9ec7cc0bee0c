//! What was recorded, where and when. A profile from another tool leaves most of it empty.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Sources;
use super::coverage::{Coverage, Stretch};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// Nanoseconds since 1970, or 0.
    pub started_unix_ns: i64,
    /// `CLOCK_MONOTONIC` at the timeline's zero, or 0, as when runs were merged.
    pub started_monotonic_ns: u64,
    /// The length of the timeline, with its pauses. Rates are for [`Run::sampled_seconds`].
    pub duration_seconds: f64,
    /// `None` if all of the duration was sampled, and not in regions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    /// The CPU time that the targets used meanwhile.
    pub cpu_seconds: f64,
    /// A phrase such as `pid 12 (python3)`, or the executable that was started.
    pub target: String,
    /// Whether it covers a command from its start to its end.
    pub is_whole_command: bool,
    /// The profiler's own arguments, with its name first.
    pub command_line: Vec<String>,
    pub host: String,
    pub cpu: String,
    pub kernel: String,
    /// The program that made it, with its version.
    pub recorder: String,
    /// What took the samples: `ebpf`, `perf` or `ptrace`. Empty if that is not known.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub backend: String,
    pub tags: Vec<Tag>,
    /// The variables that the user asked to have stored.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, String>,
    /// By path. Only early recordings have these, and reading one moves them to its functions.
    #[serde(skip_serializing)]
    pub build_ids: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Sources::is_empty")]
    pub sources: Sources,
    /// `None` unless a target's cgroup used up its CPU quota.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttling: Option<Throttling>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_free_threaded_python: bool,
    /// `None` unless memory was followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryFacts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryFacts {
    /// The same in all windows of one recording. 0 for a sum of several recordings.
    pub followed_since_unix_ns: i64,
    pub resident: Option<Resident>,
}

/// The targets' resident size beside the probes' findings, at the last reading of both.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resident {
    pub growth_bytes: i64,
    /// What had been allocated and not freed.
    pub seen_bytes: u64,
}

impl Resident {
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            growth_bytes: self.growth_bytes.saturating_add(other.growth_bytes),
            seen_bytes: self.seen_bytes.saturating_add(other.seen_bytes),
        }
    }
}

/// A cgroup's quota is for a period, by default of 100 ms. Only periods in which it had work count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Throttling {
    pub periods: u64,
    pub throttled_periods: u64,
}

impl Run {
    pub fn started(&self) -> Option<Timestamp> {
        Timestamp::from_nanosecond(self.started_unix_ns.into()).ok().filter(|_| self.started_unix_ns != 0)
    }

    /// The duration without pauses, and without the time between regions.
    pub fn sampled_seconds(&self) -> f64 {
        self.coverage.as_ref().map_or(self.duration_seconds, |coverage| coverage.sampled_ns() as f64 / 1e9)
    }

    /// `None` unless it was cut to regions that mark a piece of work each.
    pub fn region_entries(&self) -> Option<u64> {
        self.coverage.as_ref().map(Coverage::entries).filter(|&entries| entries > 0)
    }

    /// That of runs that are laid end to end. Entries count only if each has some.
    pub fn joined_coverage(runs: &[&Self]) -> Option<Coverage> {
        let has_entries = runs.iter().all(|run| run.region_entries().is_some());
        let (mut joined, mut offset_ns) = (Coverage::default(), 0u64);
        for run in runs {
            let duration_ns = (run.duration_seconds * 1e9) as u64;
            let whole = Coverage::from_iter([Stretch::whole(0, duration_ns, 0)]);
            for stretch in run.coverage.as_ref().unwrap_or(&whole).stretches() {
                let [start_ns, end_ns] = [stretch.start_ns, stretch.end_ns].map(|time| time.saturating_add(offset_ns));
                joined.push(Stretch { start_ns, end_ns, entries: stretch.entries * u64::from(has_entries), ..stretch });
            }
            offset_ns = offset_ns.saturating_add(duration_ns);
        }
        runs.iter().any(|run| run.coverage.is_some()).then_some(joined)
    }
}

/// `KEY` or `KEY=VALUE`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag {
    pub key: String,
    pub value: Option<String>,
}

impl Tag {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (key, value) = text.split_once('=').map_or((text, None), |(key, value)| (key, Some(value.to_owned())));
        if key.is_empty() { Err("give KEY or KEY=VALUE") } else { Ok(Self { key: key.to_owned(), value }) }
    }
}

impl std::fmt::Display for Tag {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.key)?;
        self.value.iter().try_for_each(|value| write!(formatter, "={value}"))
    }
}
