//! A Linux sampling profiler that walks native and Python stacks in the kernel.
//!
//! The interface is the `sampler` command and its file formats. [`run`] is that command.

mod agent;
mod cli;
mod command_line;
#[cfg(test)]
mod damage_tests;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod marking;
mod ui;
mod windows;

pub use cli::{Failure, run};
