//! Rules from Go's own table, and for the runtime's functions that change stacks.

use std::ops::Range;

use sampler_walker::cpu::Rule;

use super::cfi::FunctionRules;
use super::code::MachineCode;
use super::cpu::{go_rule, sets_stack_pointer};
use crate::FileAddress;
use crate::binary::Elf;
use crate::binary::go::GoFunction;

/// It works for a goroutine, but leaves no link to that goroutine's stack.
const MORESTACK: &[u8] = b"runtime.morestack";
/// The scheduler that it enters works for no goroutine in particular.
const MCALL: &[u8] = b"runtime.mcall";
const CLONE: &[u8] = b"runtime.clone";

pub(super) fn rules(elf: &Elf, function: &GoFunction<'_>) -> FunctionRules {
    let range = function.range.clone();
    if function.name.starts_with(b"runtime.sigreturn") {
        // A handler returns to its first byte, and a return address is looked up at the byte before.
        return FunctionRules { runs: vec![(range.start.saturating_sub(1)..range.end, Rule::SIGNAL)], range };
    }
    let fresh = on_fresh_stack(elf, function);
    // Go's own tracebacks stop at the signal handler, but the interrupted code lies beyond it.
    let is_handler = function.name == b"runtime.sigtramp";
    let rule = |frame_size: i64| match frame_size {
        _ if function.is_top_frame && !is_handler => Rule::ROOT,
        // A new thread starts in the middle, with no caller, which only the recorder can tell.
        _ if function.name == CLONE => Rule::MISSING,
        _ => go_rule(frame_size, function.switches_stack && fresh.is_none()),
    };
    let runs = function.frame_sizes().map(|(run, size)| (run, rule(size)));
    FunctionRules { runs: runs.chain(fresh.clone().map(|run| (run, Rule::ROOT))).collect(), range }
}

/// The code that is the root of a stack, although a goroutine's frames belong above it.
pub(super) fn hiding_goroutine(elf: &Elf, function: &GoFunction<'_>) -> Option<Range<u64>> {
    on_fresh_stack(elf, function).filter(|_| function.name == MORESTACK)
}

/// The part of the function that runs after it has started the scheduler's stack afresh.
fn on_fresh_stack(elf: &Elf, function: &GoFunction<'_>) -> Option<Range<u64>> {
    const MOST_INSTRUCTIONS: usize = 256;
    let Range { start, end } = function.range;
    if ![MORESTACK, MCALL, CLONE].contains(&function.name) {
        return None;
    }
    let code = MachineCode { start, bytes: elf.bytes_from(FileAddress(start))? };
    let switch = code.instructions_in(start..end).take(MOST_INSTRUCTIONS).find(sets_stack_pointer)?;
    Some(switch.next_ip()..end)
}
