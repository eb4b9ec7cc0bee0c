//! One thing that a profile measures.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub name: String,
    /// Of its weights, in pprof's words: `count`, `nanoseconds`, `bytes`. Empty where it is not known.
    pub unit: String,
    pub role: Role,
    pub shown_as: ShownAs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Cycles,
    Instructions,
    CpuTime,
    /// Time off the CPU, alone or with the time on it.
    Elapsed,
    #[serde(other)]
    Other,
}

/// What the values of folded stacks and totals are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShownAs {
    /// The weight in mean periods, which is the number of samples where the period is fixed.
    Samples,
    /// For weights in nanoseconds.
    Microseconds,
    /// The weight itself, as for exact counts.
    #[serde(other)]
    Weight,
}

impl Event {
    pub const NANOSECONDS: &str = "nanoseconds";
    pub const COUNT: &str = "count";
    /// The name of an event of which only its counts are known, as in folded stacks.
    pub const UNKNOWN_NAME: &str = "samples";
    /// The units of counts that came with none, each a thousandth of the one before.
    pub const UNKNOWN_UNITS: [&str; 4] = ["", "thousandths", "millionths", "billionths"];

    /// An event of our own recorder.
    pub fn recorded(name: &str, role: Role) -> Self {
        let unit = if matches!(role, Role::CpuTime | Role::Elapsed) { Self::NANOSECONDS } else { Self::COUNT };
        let shown_as = if role == Role::Elapsed { ShownAs::Microseconds } else { ShownAs::Samples };
        Self { name: name.to_owned(), unit: unit.to_owned(), role, shown_as }
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    pub fn is_time(&self) -> bool {
        self.unit == Self::NANOSECONDS
    }
}
