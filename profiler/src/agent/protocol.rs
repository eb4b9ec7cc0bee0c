//! The messages on the agent's socket. `docs/agent.md` describes them, and programs depend on them.

use std::fmt;

use sampler_record::Mode;
use sampler_sources::events::Preset;
use serde::{Deserialize, Serialize};

/// Raised when a message or a field is added.
pub const PROTOCOL: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Hello {},
    List {},
    Start(Box<StartRequest>),
    /// The caller has started the command that its request announced.
    Launched {
        run: u64,
    },
    Status {
        run: u64,
    },
    Pause {
        run: u64,
    },
    Resume {
        run: u64,
    },
    Stop {
        run: u64,
    },
    Fetch {
        run: u64,
    },
    /// As `Fetch`, and the run then counts from zero again.
    Cut {
        run: u64,
    },
    Forget {
        run: u64,
    },
}

/// What to record. It holds no path and no command, and a field that is not known is refused.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StartRequest {
    pub pids: Vec<u32>,
    /// The inode of the namespace that numbers `pids`, if it is not the caller's own.
    pub pid_namespace: Option<u64>,
    /// Whatever the caller starts before it says `launched`.
    pub launch: bool,
    pub no_inherit: bool,
    /// Leave out the descendants that are `sampler` or `strobeclient`.
    pub no_clients: bool,
    pub events: Vec<String>,
    pub presets: Vec<Preset>,
    pub mode: Mode,
    /// In events.
    pub interval: Option<u64>,
    pub frequency: Option<f64>,
    /// For where neither of those is given. It is lowered to fit the kernel's cap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_frequency: Option<f64>,
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall: Option<f64>,
    /// List asyncio's tasks at the end.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub list_tasks: bool,
    pub max_depth: Option<u32>,
    pub per_task: bool,
    pub no_timeline: bool,
    /// In seconds.
    pub max_duration: Option<f64>,
    /// The run and its result end with the connection.
    pub tied: bool,
    pub tags: Vec<String>,
    pub description: String,
    pub command_line: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Refusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Greeting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<Vec<Status>>,
    /// The length of the recording that follows the line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub protocol: u32,
    pub version: String,
    /// The most that a request may ask for, in seconds.
    pub max_duration: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub id: u64,
    pub state: State,
    pub user: u32,
    pub description: String,
    pub tags: Vec<String>,
    pub seconds: f64,
    pub samples: u64,
    pub notes: Vec<String>,
    pub ended_by: Option<Ending>,
    /// Why it failed.
    pub failure: Option<Refusal>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Starting,
    Running,
    Paused,
    /// Sampling has ended, and the stacks are being symbolized.
    Processing,
    Finished,
    Failed,
}

impl State {
    pub fn is_recording(self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Finished | Self::Failed)
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Stop,
    MaxDuration,
    TargetEnded,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub code: Code,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Malformed,
    Denied,
    Limit,
    UnknownRun,
    Ended,
    #[serde(other)]
    Failed,
}

impl Code {
    pub fn because(self, message: impl fmt::Display) -> Refusal {
        Refusal { code: self, message: format!("{message:#}") }
    }

    /// Refuses unless `condition` holds.
    pub fn unless(self, condition: bool, message: impl fmt::Display) -> Result<(), Refusal> {
        if condition { Ok(()) } else { Err(self.because(message)) }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

impl Request {
    pub fn parse(line: &[u8]) -> Result<Self, Refusal> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        serde_json::from_slice(line).map_err(|error| {
            Code::Malformed.because(format_args!(
                "not a request that this agent knows ({error}); send one JSON object a line, or upgrade the agent"
            ))
        })
    }
}
