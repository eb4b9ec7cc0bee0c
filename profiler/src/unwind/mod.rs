//! Turns a file's unwind data into rules, and works rules out where there is none.

mod analysis;
mod cfi;
mod cfi_rule;
mod code;
mod go;
pub mod hotspot;
mod recover;
mod symbolic;
mod table;

pub use analysis::from_entry as rule_from_entry;
pub use cfi::CallFrameIndex;
pub use code::{Branch, MachineCode};
pub use recover::{Guess, guesses};
pub use table::{Row, Table};
