//! Derives a rule from machine code, for hand-written assembly, JIT code and musl.
//!
//! Whatever a function has done to its stack, it must undo before it returns. So follow its
//! branches from the sampled address to a `ret`, with symbols for the registers: where the stack
//! pointer then points, and where the saved registers were loaded from, is the rule. This needs neither
//! symbols nor the function's start. Every path of a correct function gives the same answer, but
//! a call that never returns is followed by unrelated code, so paths with fewer calls go first.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use sampler_walker::cpu::Rule;

use super::code::{Flow, MachineCode};
use super::cpu::{Executor, Instruction, flow, rule_at_exit, rule_since_entry};
use super::symbolic::{Machine, State, Value};

const MAX_INSTRUCTIONS: usize = 30_000;

#[derive(Clone)]
struct Path {
    address: u64,
    state: State,
    /// The stack pointer at the last call.
    call_sp: Option<Value>,
}

/// What the code at one address says of its frame.
#[derive(Clone, Copy, Default)]
pub(super) struct Findings {
    pub at_return: Option<Rule>,
    /// From a jump through a register, which may be a tail call or merely a `switch`.
    pub at_jump: Option<Rule>,
}

/// Visits each instruction that can be reached from `address` once, until `visit` gives false.
fn explore(
    code: MachineCode<'_>,
    address: u64,
    after_call: bool,
    mut visit: impl FnMut(&mut Machine, &Path, &Instruction) -> bool,
) {
    let (mut machine, state) = Machine::start();
    let mut executor = Executor::new();
    let call_sp = after_call.then(|| state.sp());
    let mut by_calls = BTreeMap::from([(0u32, vec![Path { address, state, call_sp }])]);
    let mut visited = FxHashSet::default();
    while let Some(mut fewest) = by_calls.first_entry() {
        let calls = *fewest.key();
        let Some(mut path) = fewest.get_mut().pop() else {
            fewest.remove();
            continue;
        };
        for instruction in code.instructions(path.address) {
            if !visited.insert(instruction.ip()) {
                break;
            }
            if visited.len() > MAX_INSTRUCTIONS || !visit(&mut machine, &path, &instruction) {
                return;
            }
            executor.execute(&mut machine, &mut path.state, &instruction);
            let mut resume =
                |calls, address, path: Path| by_calls.entry(calls).or_default().push(Path { address, ..path });
            match flow(&instruction) {
                Flow::Next | Flow::SystemCall => continue,
                Flow::Call(_) => {
                    resume(calls + 1, instruction.next_ip(), Path { call_sp: Some(path.state.sp()), ..path })
                }
                Flow::Jump(target) => resume(calls, target, path),
                Flow::MayJump(target) => {
                    // The later address is tried first: it skips loops, and is nearer the end.
                    let next = instruction.next_ip();
                    resume(calls, next.min(target), path.clone());
                    resume(calls, next.max(target), path);
                }
                _ => {}
            }
            break;
        }
    }
}

/// Follows the code from `address` to its function's end.
pub(super) fn towards_return(code: MachineCode<'_>, address: u64, after_call: bool) -> Findings {
    let mut findings = Findings::default();
    explore(code, address, after_call, |machine, path, instruction| {
        // A caller needs room for its return address, and keeps its stack aligned. So it cannot return from the depth
        // at which it called. Such a path has run off the end of its function and through the next.
        let ran_off = path.call_sp.and_then(|call| path.state.sp().offset_from(call)).is_some_and(|rise| rise <= 0);
        let mut rule =
            || rule_at_exit(machine, &path.state, instruction).filter(|&rule| rule != Rule::MISSING && !ran_off);
        match flow(instruction) {
            Flow::Return | Flow::JumpThroughSlot(_) => findings.at_return = rule(),
            Flow::JumpThroughRegister => findings.at_jump = findings.at_jump.or_else(rule),
            _ => {}
        }
        findings.at_return.is_none()
    });
    findings
}

/// Follows the code from a function's `entry` to `address`, for a function that never returns.
pub fn from_entry(code: MachineCode<'_>, entry: u64, address: u64) -> Option<Rule> {
    let mut found = None;
    explore(code, entry, false, |_, path, instruction| {
        let is_there = instruction.ip() == address;
        found = is_there.then(|| rule_since_entry(&path.state)).flatten().filter(|&rule| rule != Rule::MISSING);
        !is_there
    });
    found
}
