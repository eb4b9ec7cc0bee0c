//! Turns a file's unwind data into rules, and infers rules where there is none.

mod cfi;
mod table;
#[cfg(target_arch = "x86_64")]
mod x86_64;

pub use self::cfi::CallFrameIndex;
pub use self::cpu::{Branch, Guess, MachineCode, guesses, rule_from_entry};
pub use self::table::{Row, Table};
#[cfg(target_arch = "x86_64")]
use self::x86_64 as cpu;
