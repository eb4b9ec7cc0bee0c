//! A Linux sampling profiler that walks native and Python stacks in the kernel.
//!
//! The interface is the `sampler` command and its file formats. [`run`] is that command.

mod agent;
mod binary;
mod capabilities;
mod cli;
mod command_line;
mod compare;
#[cfg(test)]
mod damage_tests;
mod events;
mod files;
mod format;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod handle;
mod https;
mod ids;
mod intern;
mod linking;
mod marking;
mod namer;
mod profile;
mod python;
mod readiness;
mod record;
mod symbols;
mod ui;
mod unwind;
mod windows;

pub use cli::{Failure, run};
