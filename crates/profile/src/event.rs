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
    /// Time on a CPU and off it. A recording stores this and the next as `elapsed`, as it always has.
    #[serde(rename(serialize = "elapsed"))]
    Wall,
    /// Time in waits.
    #[serde(rename(serialize = "elapsed"))]
    OffCpu,
    /// The time that other threads waited for the GIL, on the stacks that held it.
    GilBlame,
    /// The time in which one callback kept an event loop for too long. Its samples are the number of such stalls.
    LoopStall,
    /// The time of asyncio's tasks, running or awaiting.
    Tasks,
    /// The bytes that were allocated in the recording, and not freed by its end.
    Retained,
    /// Those that were held when their sum was highest.
    Peak,
    Allocated,
    /// Some other real time, such as that of traced calls.
    Elapsed,
    #[serde(other)]
    Other,
}

impl Role {
    /// For an event of real time in a file, which gives only its name.
    pub fn of_elapsed(name: &str) -> Self {
        match name.to_lowercase().as_str() {
            "wall" | "wall-time" => Self::Wall,
            "off-cpu" => Self::OffCpu,
            _ => Self::Elapsed,
        }
    }

    /// Whether it is real time, which passes also while a thread does not run.
    pub fn is_elapsed(self) -> bool {
        matches!(self, Self::Wall | Self::OffCpu | Self::GilBlame | Self::LoopStall | Self::Tasks | Self::Elapsed)
    }

    pub fn is_memory(self) -> bool {
        self.is_level() || self == Self::Allocated
    }

    /// Whether it is a state at one moment, and so no sum over time.
    pub fn is_level(self) -> bool {
        matches!(self, Self::Retained | Self::Peak)
    }

    /// Whether it only weighs wall time's stacks in another way. It is shown when asked for, and is in no column.
    pub fn is_derived(self) -> bool {
        matches!(self, Self::GilBlame | Self::LoopStall)
    }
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
    pub const BYTES: &str = "bytes";
    /// The name of an event of which only its counts are known, as in folded stacks.
    pub const UNKNOWN_NAME: &str = "samples";
    /// The units of counts that came with none, each a thousandth of the one before.
    pub const UNKNOWN_UNITS: [&str; 4] = ["", "thousandths", "millionths", "billionths"];

    /// An event of our own recorder.
    pub fn recorded(name: &str, role: Role) -> Self {
        let (unit, shown_as) = match role {
            Role::CpuTime => (Self::NANOSECONDS, ShownAs::Samples),
            _ if role.is_elapsed() => (Self::NANOSECONDS, ShownAs::Microseconds),
            _ if role.is_memory() => (Self::BYTES, ShownAs::Weight),
            _ => (Self::COUNT, ShownAs::Samples),
        };
        Self { name: name.to_owned(), unit: unit.to_owned(), role, shown_as }
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    pub fn is_time(&self) -> bool {
        self.unit == Self::NANOSECONDS
    }
}
