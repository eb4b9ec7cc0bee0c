//! What building rules takes on x86-64: reading its machine code, and its registers in CFI and in Go's tables.

mod analysis;
mod cfi_rule;
mod code;
pub(super) mod go;
mod recover;
mod symbolic;

pub use analysis::from_entry as rule_from_entry;
pub(super) use cfi_rule::rule_of;
pub use code::{Branch, MachineCode};
pub use recover::{Guess, guesses};
