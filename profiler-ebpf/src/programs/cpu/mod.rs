//! How the kernel keeps each CPU's registers: those of a task, and those at an event.

#[cfg(bpf_target_arch = "aarch64")]
mod aarch64;
#[cfg(bpf_target_arch = "x86_64")]
mod x86_64;

use aya_ebpf::bindings::bpf_perf_event_data;

/// The registers at an overflow.
#[derive(Clone, Copy)]
pub struct Interrupt(pub *mut bpf_perf_event_data);
