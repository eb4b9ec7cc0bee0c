//! Makes rules from what is known of a frame: by running its code, or from Go's table.

use iced_x86::Instruction;
use sampler_walker::cpu::{Kind, RBP, RBX, RSP, Rule, Saved};

use crate::unwind::symbolic::{Machine, State, Symbol, Value};

/// The rule at the start of the path that has led to `state`, which is about to leave its function.
pub(in crate::unwind) fn rule_at_exit(machine: &mut Machine, state: &State, _: &Instruction) -> Option<Rule> {
    let sp = state.sp();
    let return_address = machine.load(state, sp);
    if return_address.offset != 0 || machine.symbol(return_address) != Symbol::Loaded(sp) {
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
    let saved = |register: u8| match machine.place_of_loaded(state.registers[register as usize], cfa) {
        _ if state.is_unchanged(register) => Saved::Unchanged,
        place => place.map_or(Saved::Lost, Saved::At),
    };
    Some(rule.saving(saved(RBP), saved(RBX)))
}

/// The rule in `state`, which was reached from a function's first instruction.
pub(in crate::unwind) fn rule_since_entry(state: &State) -> Option<Rule> {
    let saved = |register: u8| match state.place_of_saved(register) {
        _ if state.is_unchanged(register) => Saved::Unchanged,
        place => place.map_or(Saved::Lost, |offset| Saved::At(offset.wrapping_sub(8))),
    };
    [RSP, RBP, RBX].into_iter().find_map(|base| {
        let offset = Value::initial(RSP).plus(8).offset_from(state.registers[base as usize])?;
        Some(Rule::new(Kind::Offset, base, offset).saving(saved(RBP), saved(RBX)))
    })
}

/// `size` is the bytes between the stack pointer and the return address.
pub fn go_rule(size: i64, has_switched_stack: bool) -> Rule {
    match size {
        0 => Rule::new(Kind::Offset, RSP, 8),
        _ if has_switched_stack => Rule::FRAME_POINTER,
        _ => Rule::new(Kind::Offset, RSP, size.saturating_add(8)).saving(Saved::At(-16), Saved::Lost),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::unwind::MachineCode;
    use crate::unwind::analysis::{from_entry, towards_return};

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
