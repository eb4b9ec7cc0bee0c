//! What was recorded, where and when. A profile from another tool leaves most of it empty.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Sources;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// Nanoseconds since 1970, or 0.
    pub started_unix_ns: i64,
    /// `CLOCK_MONOTONIC` at the timeline's zero, or 0, as when runs were merged.
    pub started_monotonic_ns: u64,
    pub duration_seconds: f64,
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
    pub tags: Vec<Tag>,
    /// The variables that the user asked to have stored.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, String>,
    /// In hexadecimal, by the path of each program and library that was sampled and has one.
    pub build_ids: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Sources::is_empty")]
    pub sources: Sources,
}

impl Run {
    pub fn started(&self) -> Option<Timestamp> {
        Timestamp::from_nanosecond(self.started_unix_ns.into()).ok().filter(|_| self.started_unix_ns != 0)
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
