//! An event whose name has been resolved for one machine.

use sampler_profile::Role;

use super::pmu::{IBS_FETCH, IBS_OP, TYPE_SOFTWARE, TYPE_TRACEPOINT};

/// What an event counts, as far as periods and derived columns care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Cycles,
    Instructions,
    /// Nanoseconds of CPU time.
    Clock,
    Other,
}

impl Meaning {
    pub fn role(self) -> Role {
        match self {
            Self::Cycles => Role::Cycles,
            Self::Instructions => Role::Instructions,
            Self::Clock => Role::CpuTime,
            Self::Other => Role::Other,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// The name of its column: the user's spelling, without `period=` or `freq=`.
    pub name: String,
    pub meaning: Meaning,
    /// From the event's own `period=`.
    pub period: Option<u64>,
    /// From the event's own `freq=`.
    pub frequency: Option<u64>,
    pub in_user: bool,
    pub in_kernel: bool,
    /// One for each PMU to open it on. A hybrid CPU has two.
    pub encodings: Vec<Encoding>,
    /// Notes for the user on how the event differs from what was asked for.
    pub notices: Vec<String>,
}

/// The fields of `perf_event_attr` that pick the event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoding {
    pub pmu: String,
    pub type_: u32,
    pub config: u64,
    pub config1: u64,
    pub config2: u64,
    pub precise_ip: u8,
    /// The CPUs that have this PMU, unless all do.
    pub cpus: Option<Vec<u32>>,
}

impl Event {
    /// Whether its overflows are NMIs.
    pub fn is_hardware(&self) -> bool {
        self.encodings.iter().any(Encoding::is_hardware)
    }

    /// What its period must be a multiple of.
    pub fn period_step(&self) -> u64 {
        if self.encodings.iter().any(|encoding| [IBS_OP, IBS_FETCH].contains(&encoding.pmu.as_str())) { 16 } else { 1 }
    }

    /// Whether it blames the exact instruction at any level of precision, as IBS does.
    pub fn is_always_precise(&self) -> bool {
        self.encodings.iter().any(|encoding| encoding.pmu == IBS_OP)
    }
}

impl Encoding {
    pub fn is_tracepoint(&self) -> bool {
        self.type_ == TYPE_TRACEPOINT
    }

    pub fn is_hardware(&self) -> bool {
        !matches!(self.type_, TYPE_SOFTWARE | TYPE_TRACEPOINT)
    }
}
