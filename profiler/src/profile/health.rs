//! The account of every sample. The kernel counts those taken, and each must end up complete, truncated or lost.

use serde::{Deserialize, Serialize};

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
    pub finished_on_host: u64,
    /// How often the kernel paused sampling because it was too frequent.
    pub throttled: u64,
    /// The same counts for each event that was sampled.
    pub events: Vec<EventHealth>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits: Option<WaitHealth>,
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
    /// Below 100 when it took turns with other events on the CPU's counters.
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

/// Samples that fall short for one reason in one module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    pub reason: String,
    pub module: String,
    pub samples: u64,
    pub remedy: String,
}

/// Why a stack did not reach its root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Truncation {
    TooDeep,
    NoUnwindData,
    WrongUnwindData,
    UnknownCode,
    StackNotCopied,
    ReaderBehind,
    CodeReplaced,
    Not64Bit,
    PythonUnreadable,
    PythonNotFound,
    WaitNotWalked,
    UserStackMissed,
    Skid,
}

impl Truncation {
    /// The reason and the remedy.
    pub fn explain(self) -> (&'static str, &'static str) {
        const PASSING: &str = "none is needed while these are few";
        match self {
            Self::TooDeep => ("deeper than the depth limit", "raise --max-depth"),
            Self::NoUnwindData => {
                ("no unwind data", "build it with -fasynchronous-unwind-tables, or with frame pointers")
            }
            Self::WrongUnwindData => (
                "unwind data that leads nowhere",
                "report it to the library's authors; assembly needs true .cfi directives",
            ),
            Self::UnknownCode => ("code in no known mapping", PASSING),
            Self::StackNotCopied => (
                "stack beyond the copy",
                "none is needed while these are few: stacks are only copied in new or generated code",
            ),
            Self::ReaderBehind => ("the profiler fell behind", "lower --frequency"),
            Self::CodeReplaced => ("code replaced during the walk", PASSING),
            Self::Not64Bit => ("32-bit code", "use a 64-bit build"),
            Self::PythonUnreadable => ("Python frame in mid-change", PASSING),
            Self::PythonNotFound => ("Python frames not found", PASSING),
            Self::WaitNotWalked => ("the wait ended while the profiler was behind", PASSING),
            Self::UserStackMissed => ("the thread moved on before its user stack could be read", PASSING),
            Self::Skid => (
                "the event's callers had returned before the interrupt",
                "for whole stacks and a less exact leaf, sample an event that is not precise",
            ),
        }
    }
}

/// Why a frame has no name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Nameless {
    Stripped,
    Unreadable,
    NoJitMap,
    KernelHidden,
}

impl Nameless {
    /// The reason and the remedy.
    pub fn explain(self) -> (&'static str, &'static str) {
        match self {
            Self::Stripped => ("no symbol", "install its debug package, or use --debug-dir or DEBUGINFOD_URLS"),
            Self::Unreadable => ("unreadable file", "see the warning about it"),
            Self::NoJitMap => (
                "generated code with no map entry",
                "have the runtime write /tmp/perf-PID.map, as node does with --perf-basic-prof",
            ),
            Self::KernelHidden => {
                ("no kernel symbol", "none is needed while these are few: the code was since unloaded")
            }
        }
    }
}
