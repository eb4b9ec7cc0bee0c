//! What a test requires of the machine.

use std::fmt;
use std::path::Path;

use crate::tools;

/// A precondition. A test with an unmet one is reported as not run, and fails in CI.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// An effective user id of 0.
    Root,
    /// A program that [`tools::find`] can locate.
    Tool(&'static str),
    /// An interpreter that [`tools::find_python`] can locate, such as `"3.12"`.
    Python(&'static str),
    /// Hardware counters. Many virtual machines have none, so CI may do without.
    Pmu,
    /// Anything else: a description for the report, and the check.
    Other(&'static str, fn() -> bool),
}

impl Need {
    /// Whether this machine provides it.
    pub fn is_met(&self) -> bool {
        match self {
            Self::Root => nix::unistd::geteuid().is_root(),
            Self::Tool(name) => tools::find(name).is_some(),
            Self::Python(version) => tools::find_python(version).is_some(),
            Self::Pmu => ["cpu", "cpu_core"].iter().any(|pmu| {
                let devices = Path::new("/sys/bus/event_source/devices");
                devices.join(pmu).join("events/cpu-cycles").exists()
            }),
            Self::Other(_, check) => check(),
        }
    }

    pub(crate) fn is_required_in_ci(&self) -> bool {
        !matches!(self, Self::Pmu)
    }
}

impl fmt::Display for Need {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => formatter.write_str("root"),
            Self::Tool(name) | Self::Other(name, _) => formatter.write_str(name),
            Self::Python(version) => write!(formatter, "Python {version}"),
            Self::Pmu => formatter.write_str("a hardware PMU"),
        }
    }
}
