//! Keeps this process's capabilities from the programs that it starts.
#![allow(unsafe_code, reason = "code that runs between fork and exec")]

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

/// With the profiler's capabilities, a program could read all of the machine's memory. They pass through exec
/// in the ambient set, which the kernel empties together with the inheritable one.
pub fn withhold_from(command: &mut Command) {
    let empty_inheritable_set =
        || Ok(set_capabilities(None, CapabilitySets { inheritable: CapabilitySet::empty(), ..capabilities(None)? })?);
    // SAFETY: the closure only makes system calls, and does not allocate.
    unsafe { command.pre_exec(empty_inheritable_set) };
}
