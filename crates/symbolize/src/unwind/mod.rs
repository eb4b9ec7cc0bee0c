//! Turns a file's unwind data into rules, and infers rules where there is none.
//!
//! What depends on the CPU is in `x86_64` and `aarch64`, which offer the same items.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod analysis;
mod cfi;
mod code;
mod go;
mod recover;
mod symbolic;
mod table;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use self::aarch64 as cpu;
pub use self::analysis::from_entry as rule_from_entry;
pub use self::cfi::CallFrameIndex;
pub use self::code::{Branch, MachineCode};
pub(crate) use self::cpu::ELF_MACHINE;
pub use self::recover::{Guess, guesses};
pub use self::table::{Row, Table};
#[cfg(target_arch = "x86_64")]
use self::x86_64 as cpu;
