//! What building rules takes on arm64: reading its machine code, and its registers in CFI and in Go's tables.

mod cfi_rule;
mod execution;
mod frames;
mod instructions;

pub(super) use cfi_rule::{CFI_VENDOR, CfiFunction};
pub(super) use execution::Executor;
pub(super) use frames::{go_rule, rule_at_exit, rule_since_entry};
pub(super) use instructions::{CALL_LENGTHS, Instruction, LONGEST_STUB, flow, is_landing_pad, sets_stack_pointer};

pub const ELF_MACHINE: u16 = object::elf::EM_AARCH64;
