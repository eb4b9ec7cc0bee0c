//! How perf, ptrace and `/proc` give the registers of each kind of CPU.

#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "x86_64")]
pub use self::x86_64::*;
