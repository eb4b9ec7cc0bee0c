//! Derives a rule from machine code, for hand-written assembly, JIT code and musl.
//!
//! Whatever a function has done to its stack, it must undo before it returns. So follow its
//! branches from the sampled address to a `ret`, with symbols for the registers: where the stack
//! pointer then points, and where RBP and RBX were loaded from, is the rule. This needs neither
//! symbols nor the function's start. Every path of a correct function gives the same answer, but
//! a call that never returns is followed by unrelated code, so paths with fewer calls go first.

use std::collections::BTreeMap;

use iced_x86::{FlowControl, Instruction, Mnemonic};
use rustc_hash::FxHashSet;
use sampler_walker::cpu::{Kind, RBP, RBX, RSP, Rule, Saved};

use super::code::MachineCode;
use super::symbolic::{Machine, State, Symbol, Value};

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
            machine.execute(&mut path.state, &instruction);
            let mut resume =
                |calls, address, path: Path| by_calls.entry(calls).or_default().push(Path { address, ..path });
            match instruction.flow_control() {
                _ if instruction.mnemonic() == Mnemonic::Hlt => {}
                _ if instruction.mnemonic() == Mnemonic::Call => {
                    resume(calls + 1, instruction.next_ip(), Path { call_sp: Some(path.state.sp()), ..path })
                }
                FlowControl::Next | FlowControl::Call | FlowControl::XbeginXabortXend => continue,
                FlowControl::UnconditionalBranch => resume(calls, instruction.near_branch_target(), path),
                FlowControl::ConditionalBranch => {
                    // The later address is tried first: it skips loops, and is nearer the end.
                    let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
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
        let is_jump = instruction.is_jmp_near_indirect();
        if instruction.mnemonic() == Mnemonic::Ret || (is_jump && instruction.is_ip_rel_memory_operand()) {
            findings.at_return = rule_at_exit(machine, path);
        } else if is_jump && findings.at_jump.is_none() {
            findings.at_jump = rule_at_exit(machine, path);
        }
        findings.at_return.is_none()
    });
    findings
}

fn rule_at_exit(machine: &mut Machine, path: &Path) -> Option<Rule> {
    let sp = path.state.sp();
    // A caller keeps its stack aligned, so it cannot return from the depth at which it called.
    // Such a path has run off the end of its function and through the next.
    let ran_off = path.call_sp.is_some_and(|call| call.symbol == sp.symbol && sp.offset <= call.offset);
    let return_address = machine.load(&path.state, sp);
    if ran_off || return_address.offset != 0 || machine.symbol(return_address) != Symbol::Loaded(sp) {
        return None;
    }
    let cfa = sp.plus(8);
    let rule = match machine.symbol(cfa) {
        Symbol::Initial(base) => Rule::new(Kind::Offset, base, cfa.offset),
        Symbol::Loaded(slot) if cfa.offset % 8 == 0 => {
            let Symbol::Initial(base) = machine.symbol(slot) else { return None };
            Rule::new(Kind::Indirect, base, slot.offset).with_extra(cfa.offset as u64 / 8)
        }
        _ => return None,
    };
    let saved = |register: u8| {
        let value = path.state.registers[register as usize];
        match machine.symbol(value) {
            _ if value.offset != 0 => Saved::Lost,
            Symbol::Initial(held) if held == register => Saved::Unchanged,
            Symbol::Loaded(slot) if slot.symbol == cfa.symbol => Saved::At(slot.offset.wrapping_sub(cfa.offset)),
            _ => Saved::Lost,
        }
    };
    Some(rule.saving(saved(RBP), saved(RBX))).filter(|&rule| rule != Rule::MISSING)
}

/// Follows the code from a function's `entry` to `address`, for a function that never returns.
pub fn from_entry(code: MachineCode<'_>, entry: u64, address: u64) -> Option<Rule> {
    let mut found = None;
    explore(code, entry, false, |machine, path, instruction| {
        if instruction.ip() != address {
            return true;
        }
        let is_initial = |machine: &Machine, value: Value, register| machine.symbol(value) == Symbol::Initial(register);
        let mut saved = |register: u8| {
            if is_initial(machine, path.state.registers[register as usize], register) {
                return Saved::Unchanged;
            }
            let holds_it = |&offset: &i64| {
                let stored = machine.load(&path.state, Value { symbol: RSP.into(), offset });
                is_initial(machine, stored, register)
            };
            (1..=8).map(|slot| -8 * slot).find(holds_it).map_or(Saved::Lost, |offset| Saved::At(offset - 8))
        };
        let (rbp, rbx) = (saved(RBP), saved(RBX));
        found = [RSP, RBP, RBX].into_iter().find_map(|base| {
            let value = path.state.registers[base as usize];
            is_initial(machine, value, RSP)
                .then(|| Rule::new(Kind::Offset, base, 8i64.wrapping_sub(value.offset)).saving(rbp, rbx))
        });
        false
    });
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule_at(bytes: &[u8], address: u64, after_call: bool) -> Option<Rule> {
        towards_return(MachineCode { start: 0, bytes }, address, after_call).at_return
    }

    #[test]
    fn a_realigned_frame_is_found_through_the_register_that_keeps_the_old_stack_pointer() {
        let code = [
            0x55, // push rbp
            0x53, // push rbx
            0x48, 0x89, 0xe3, // mov rbx, rsp
            0x48, 0x83, 0xe4, 0xc0, // and rsp, -64
            0x48, 0xff, 0xcd, // 9: dec rbp
            0x75, 0xfb, // jne 9
            0x48, 0x89, 0xdc, // mov rsp, rbx
            0x5b, 0x5d, 0xc3, // pop rbx; pop rbp; ret
        ];
        assert_eq!(
            rule_at(&code, 9, false),
            Some(Rule::new(Kind::Offset, RBX, 24).saving(Saved::At(-16), Saved::At(-24)))
        );
        assert_eq!(rule_at(&code, 0, false), Some(Rule::new(Kind::Offset, RSP, 8)));
        assert_eq!(
            rule_at(&code, 1, false),
            Some(Rule::new(Kind::Offset, RSP, 16).saving(Saved::At(-16), Saved::Unchanged))
        );
    }

    #[test]
    fn a_stack_pointer_kept_in_the_frame_gives_an_indirect_rule() {
        let code = [0x48, 0x8b, 0x64, 0x24, 0x20, 0x5d, 0xc3]; // mov rsp, [rsp+32]; pop rbp; ret
        assert_eq!(
            rule_at(&code, 0, false),
            Some(Rule::new(Kind::Indirect, RSP, 32).with_extra(2).saving(Saved::At(-16), Saved::Unchanged))
        );
    }

    #[test]
    fn the_function_after_a_call_that_never_returns_is_not_mistaken_for_this_one() {
        let code = [0x50, 0xe8, 0, 0, 0, 0, 0x53, 0x5b, 0xc3]; // push rax; call; then push rbx; pop rbx; ret
        assert_eq!(rule_at(&code, 1, false), None);
        assert_eq!(rule_at(&code, 6, true), None);
    }

    #[test]
    fn an_endless_loop_is_measured_from_its_entry() {
        let code = [0x53, 0x48, 0x83, 0xec, 0x10, 0x31, 0xdb, 0xeb, 0xfc]; // push rbx; sub rsp, 16; 5: xor ebx, ebx; jmp 5
        assert_eq!(rule_at(&code, 7, false), None);
        assert_eq!(
            from_entry(MachineCode { start: 0, bytes: &code }, 0, 7),
            Some(Rule::new(Kind::Offset, RSP, 32).saving(Saved::Unchanged, Saved::At(-16)))
        );
    }
}
