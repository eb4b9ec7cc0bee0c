//! The harness of the end-to-end tests.
//!
//! A [`Test`] names its [`Need`]s and gets a [`Scratch`] folder. It compiles a target with
//! [`Build`], starts it as a [`Process`], runs the real binary on it with [`Record`], and judges
//! the [`Stacks`] and [`Totals`] that come out. Everything here reports failure by panicking, with
//! the evidence in the message.

mod build;
mod need;
mod process;
mod record;
mod scratch;
mod stacks;
mod steal;
mod suite;
pub mod tools;
mod totals;
mod transcript;

pub use build::{Build, target_source};
pub use need::Need;
pub use process::{Outcome, Process, run, wait_until};
pub use record::{Record, Recorder, Recording, sampler};
pub use scratch::{Scratch, read_text, text_of};
pub use stacks::{Stack, Stacks};
pub use steal::Steal;
pub use suite::{Test, run_suite};
pub use totals::{EventHealth, Function, Health, Pair, Run, Totals, Truncation, Unnamed, Waits};
pub use transcript::Transcript;
