//! The records and maps that the eBPF programs share with user space. The programs themselves are in `programs/`.
#![cfg_attr(not(test), no_std)]

pub mod allocations;
pub mod config;
pub mod periods;
pub mod records;
pub mod tables;
pub mod waits;
