//! The eBPF programs. `sample` runs on software events, `overflow` on hardware counters, `switch` in the scheduler
//! and `allocator` in a target's `malloc`; the others keep the set of targets and their mappings true between samples.
#![no_std]
#![no_main]
#![allow(unsafe_code, reason = "all of this binary is the kernel boundary")]

mod allocator;
mod blocks;
mod cpu;
mod defer;
mod exit;
mod guard;
mod helpers;
#[cfg(not(feature = "baseline"))]
mod kernel_symbols;
mod lifecycle;
mod maps;
mod native;
mod overflow;
mod python;
mod repeat;
mod sample;
mod scratch;
mod stack_window;
mod state;
mod switch;
mod task;

/// The helpers that read a process's memory are only offered to GPL-compatible programs.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses an endless loop, so a reachable panic fails the load.
    loop {}
}
