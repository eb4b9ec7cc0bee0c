//! Reads a target's files: their ELF structure, their symbols and debug data, and their unwind tables.

pub mod allocator;
pub mod binary;
pub mod listing;
pub mod symbols;
pub mod unwind;

/// An address as an ELF file's own headers and `objdump` give it, before it is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileAddress(pub u64);
