//! The stack walker, and the data that the kernel and the host exchange.
//!
//! This crate is an implementation detail of `sampler-profiler` and has no stable interface.
//! It compiles into the eBPF programs and into the host, so it has no panic path: the
//! kernel's verifier would refuse one.
#![cfg_attr(not(test), no_std)]
#![allow(missing_docs)]

pub mod config;
pub mod memory;
pub mod pacing;
pub mod python;
pub mod records;
pub mod rule;
pub mod tables;
pub mod unwind;
pub mod waits;

/// Folds `value` into the hash `state`. Not for adversaries: a target can only confuse itself.
#[inline(always)]
pub fn mix(state: u64, value: u64) -> u64 {
    let product = (state ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 29)
}
