//! Makes rules from what is known of a frame: by running its code, or from Go's table.

use sampler_walker::cpu::{FRAME_POINTER, LINK, Rule, STACK_POINTER, Saved};

use super::{Instruction, flow};
use crate::unwind::code::Flow;
use crate::unwind::symbolic::{Machine, State, Symbol, Value};

/// The rule at the start of the path that has led to `state`, which is about to leave its function by `exit`.
pub(in crate::unwind) fn rule_at_exit(machine: &mut Machine, state: &State, exit: &Instruction) -> Option<Rule> {
    let cfa = state.sp();
    let Symbol::Initial(base) = machine.symbol(cfa) else { return None };
    let saved = |value: Value, register| match machine.place_of_loaded(value, cfa) {
        _ if value == Value::initial(register) => Saved::Unchanged,
        place => place.map_or(Saved::Lost, Saved::At),
    };
    // A plain `ret` names its register. Any other way out takes the link register.
    let is_plain_return = flow(exit) == Flow::Return && exit.bits(10, 2) == 0;
    let holder = if is_plain_return { exit.bits(5, 5) as usize } else { LINK.into() };
    let link = saved(state.registers[holder], LINK);
    // After any call the link register holds a real return address, so it proves nothing of an interpreter's jump to
    // its next step. Compilers and linkers keep x16 for jumps to other functions.
    if flow(exit) == Flow::JumpThroughRegister && link == Saved::Unchanged && exit.bits(5, 5) != 16 {
        return None;
    }
    Some(Rule::new(base, cfa.offset, link, saved(state.registers[usize::from(FRAME_POINTER)], FRAME_POINTER)))
}

/// The rule in `state`, which was reached from a function's first instruction.
pub(in crate::unwind) fn rule_since_entry(state: &State) -> Option<Rule> {
    // A saved copy goes first, since another path to this place may have changed the register.
    let saved = |register| match state.place_of_saved(register).filter(|&place| is_in_use(state, place)) {
        None if state.is_unchanged(register) => Saved::Unchanged,
        place => place.map_or(Saved::Lost, Saved::At),
    };
    [STACK_POINTER, FRAME_POINTER].into_iter().find_map(|base| {
        let offset = Value::initial(STACK_POINTER).offset_from(state.registers[usize::from(base)])?;
        Some(Rule::new(base, offset, saved(LINK), saved(FRAME_POINTER)))
    })
}

/// Whether the stack pointer has not moved back above `place`.
fn is_in_use(state: &State, place: i64) -> bool {
    state.sp().offset_from(Value::initial(STACK_POINTER)).is_none_or(|depth| depth <= place)
}

/// Go keeps the return address at the stack pointer, and the caller's frame pointer just below it.
pub fn go_rule(size: i64, has_switched_stack: bool) -> Rule {
    let (link, frame_pointer) = (Saved::At(size.wrapping_neg()), Saved::At((-8i64).wrapping_sub(size)));
    match size {
        0 => Rule::NO_FRAME,
        _ if has_switched_stack => Rule::new(FRAME_POINTER, size.wrapping_add(8), link, frame_pointer),
        _ => Rule::new(STACK_POINTER, size, link, frame_pointer),
    }
}

#[cfg(test)]
mod tests {
    use sampler_system::ids::Pid;
    use sampler_system::procfs;
    use sampler_walker::CHUNK_SHIFT;
    use sampler_walker::cpu::Kind;

    use super::*;
    use crate::FileAddress;
    use crate::binary::Elf;
    use crate::unwind::analysis::{from_entry, towards_return};
    use crate::unwind::{MachineCode, Table};

    /// Rules can differ and both be right: by their bases, or while a saved register still has its value.
    fn contradict(one: Rule, other: Rule) -> bool {
        let links = [one, other].map(Rule::link_offset);
        (one.base() == other.base() && one.offset() != other.offset()) || (!links.contains(&0) && links[0] != links[1])
    }

    #[test]
    fn the_analysis_finds_what_the_compiler_says_of_the_c_library() {
        let regions = procfs::executable_regions(Pid::own()).unwrap().1;
        let path = regions.into_iter().map(|region| region.path).find(|path| path.ends_with("libc.so.6")).unwrap();
        let elf = Elf::from_bytes(std::fs::read(path).unwrap()).unwrap();
        let mut table = Table::new(&elf);
        let (mut places, mut found, mut wrong) = (0, [0, 0], Vec::new());
        for chunk in 0..table.chunk_count {
            for row in table.build(&elf, chunk).iter().step_by(3).filter(|row| row.rule.kind() == Kind::Offset) {
                let address = table.origin.0 + (u64::from(chunk) << CHUNK_SHIFT) + u64::from(row.offset);
                let (start, bytes) = elf.segment_around(FileAddress(address)).unwrap();
                let (code, function) =
                    (MachineCode { start: start.0, bytes }, table.function_around(&elf, FileAddress(address)));
                let rules = [
                    towards_return(code, address, false).at_return,
                    from_entry(code, function.unwrap().start, address),
                ];
                for (rule, found) in rules.into_iter().zip(&mut found).filter_map(|(rule, found)| Some((rule?, found)))
                {
                    *found += 1;
                    wrong.extend(contradict(rule, row.rule).then(|| format!("{address:x}")));
                }
                places += 1;
            }
        }
        assert!(places > 3000 && found.iter().all(|&found| found > places * 9 / 10), "{found:?} of {places}");
        assert!(wrong.len() < places / 1000, "of {places}: {wrong:?}");
    }

    #[test]
    fn an_interpreters_jump_is_not_taken_for_a_tail_call() {
        let at_jump =
            |word: u32| towards_return(MachineCode { start: 0, bytes: &word.to_le_bytes() }, 0, false).at_jump;
        // br x16; br x9
        assert_eq!([0xd61f_0200, 0xd61f_0120].map(at_jump), [Some(Rule::NO_FRAME), None]);
    }

    #[test]
    fn instructions_read_as_objdump_writes_them() {
        let bytes = [0xa9bf_7bfd_u32, 0x9400_0010, 0x54ff_ffe1, 0x0420_e3e0].map(u32::to_le_bytes);
        let code = MachineCode { start: 0x1000, bytes: bytes.as_flattened() };
        let wanted = ["stp    x29, x30, [sp, #-0x10]!", "bl     0x1044", "b.ne   0x1004", ".inst  0x0420e3e0"];
        assert_eq!([0x1000, 0x1004, 0x1008, 0x100c].map(|address| code.text_at(address)), wanted);
    }
}
