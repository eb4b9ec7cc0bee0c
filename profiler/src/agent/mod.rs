//! A service that records for users who may not load eBPF programs, and its client.
//!
//! The agent itself only tracks the runs and their limits. Each run has a worker process, which opens files with its
//! caller's rights, so a target that hangs or crashes a parser costs that one run.

mod client;
mod connection;
mod handover;
mod limits;
mod namespace;
mod peer;
pub mod protocol;
mod run;
mod runs;
mod server;
mod socket;
mod start_request;
pub mod wire;
pub mod worker;
mod yama;

pub use client::{Client, socket_path};
pub use handover::Handover;
pub use limits::Limits;
pub use runs::id_from_clock;
pub use server::{Audience, Server};
pub use socket::Socket;
pub use start_request::{check_mode, describe_process};
