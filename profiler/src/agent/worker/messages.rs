//! What the agent and a worker say to each other. Both are one program, so these may change freely.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::Limits;
use crate::agent::peer::Peer;
use crate::agent::protocol::{Ending, Refusal, StartRequest};

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub start_request: StartRequest,
    pub peer: Peer,
    pub targets: Vec<u32>,
    pub duration: Duration,
    pub limits: Limits,
    pub debug_dirs: Vec<PathBuf>,
}

/// Each is answered by one report, unless the run ends first.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    Launched,
    Pause,
    Resume,
    Read,
    Cut,
    Stop,
    /// As `Stop`, but it is the agent that ends, and not the caller who asks.
    ShutDown,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Started {
        notes: Vec<String>,
    },
    Progress {
        seconds: f64,
        samples: u64,
    },
    Done(Command),
    Ended(Ending),
    /// Followed by that many bytes.
    Recording {
        bytes: u64,
        is_last: bool,
    },
    Failed(Refusal),
}
