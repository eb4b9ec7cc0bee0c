//! The account of every sample. The kernel counts those taken, and each must end up complete, truncated or lost.

use serde::{Deserialize, Serialize};

/// A smaller correction of an event's counts does not show in two decimals.
pub const NOTABLE_SCALE: f64 = 1.005;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// What the targets' use of the event should have given.
    pub expected: u64,
    pub taken: u64,
    pub complete: u64,
    pub truncated: u64,
    pub lost: u64,
    pub walked_in_kernel: u64,
    #[serde(rename = "finished_on_host")]
    pub unwound_in_user_space: u64,
    /// How often the kernel paused sampling because it was too frequent.
    pub throttled: u64,
    /// The same counts for each event that was sampled.
    pub events: Vec<EventHealth>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits: Option<WaitHealth>,
    /// Where tasks were read, their chains that changed meanwhile. They are no samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discarded_chains: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probes: Option<ProbeHealth>,
    pub truncations: Vec<Shortfall>,
    /// Samples with a frame that has no name.
    pub unnamed: Vec<Shortfall>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventHealth {
    pub name: String,
    pub expected: u64,
    pub taken: u64,
    pub lost: u64,
    pub throttled: u64,
    /// Below 100 when the kernel multiplexed it with other events on the CPU's counters.
    pub running_percent: f64,
    /// What its weights were multiplied by, to make up for the time that it did not run.
    pub scale: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitHealth {
    /// The times that a target's thread left a CPU.
    pub seen: u64,
    /// Waits whose time is missing.
    pub lost: u64,
}

/// Of the probes on allocators.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProbeHealth {
    /// Those that allocate, sampled or not.
    pub calls: u64,
    /// An estimate of the time that the probes took from the targets.
    pub cost_seconds: f64,
    /// Sampled allocations that never arrived.
    pub lost: u64,
    /// Sampled allocations for which the table of live blocks had no room. They count only as allocated.
    pub unfollowed: u64,
    pub unfollowed_bytes: u64,
    /// The processes that were forked during the recording, and the longest that one ran without probes.
    pub late_processes: u64,
    pub latest_seconds: f64,
}

impl ProbeHealth {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            calls: self.calls.saturating_add(other.calls),
            cost_seconds: self.cost_seconds + other.cost_seconds,
            lost: self.lost.saturating_add(other.lost),
            unfollowed: self.unfollowed.saturating_add(other.unfollowed),
            unfollowed_bytes: self.unfollowed_bytes.saturating_add(other.unfollowed_bytes),
            late_processes: self.late_processes.saturating_add(other.late_processes),
            latest_seconds: self.latest_seconds.max(other.latest_seconds),
        }
    }
}

/// Samples that fall short for one reason in one module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    pub reason: String,
    pub module: String,
    pub samples: u64,
    pub remedy: String,
}
