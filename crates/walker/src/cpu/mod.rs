//! All that depends on the CPU: its registers, the form of an unwind rule, and the step that applies one.

// The eBPF target has no CPU of its own, so its build names the one that the programs will run on.
#[cfg(any(target_arch = "aarch64", bpf_target_arch = "aarch64"))]
mod aarch64;
mod registers;
#[cfg(any(target_arch = "x86_64", bpf_target_arch = "x86_64"))]
mod x86_64;

#[cfg(any(target_arch = "aarch64", bpf_target_arch = "aarch64"))]
pub use aarch64::*;
pub use registers::{Registers, UserContext};
#[cfg(any(target_arch = "x86_64", bpf_target_arch = "x86_64"))]
pub use x86_64::*;
