//! One step of a native walk.

use super::{Kind, RBP, RBX, RSP, Rule, Saved};
use crate::cpu::Registers;
use crate::memory::{Memory, PAGE_WORDS};
use crate::{CodeAddress, Stop};

/// Moves `registers` to the caller's frame. After an error their contents mean nothing.
#[inline(always)]
pub fn step(rule: Rule, registers: &mut Registers, stack: &mut impl Memory) -> Result<(), Stop> {
    let kind = rule.kind();
    match kind {
        Kind::Missing => return Err(Stop::NoRule),
        Kind::Root => return Err(Stop::Root),
        Kind::Signal => return leave_signal_frame(registers, stack),
        _ => {}
    }
    let base = registers.get(rule.base()).ok_or(Stop::RegisterLost)?;
    let mut cfa = base.wrapping_add_signed(rule.offset());
    if kind == Kind::Indirect {
        cfa = stack.word(cfa).ok_or(Stop::StackUnreadable)?.wrapping_add(8 * u64::from(rule.extra()));
    } else if kind == Kind::Plt && registers.ip.get() & 15 >= u64::from(rule.extra()) {
        cfa = cfa.wrapping_add(8);
    }
    if kind == Kind::ReturnInRegister {
        registers.ip = CodeAddress::returning_to(registers.get(rule.extra()).ok_or(Stop::RegisterLost)?);
    }
    // Lowest address first, so that a reader which holds one page moves only upwards.
    restore(RBX, rule.rbx(), cfa, registers, stack);
    restore(RBP, rule.rbp(), cfa, registers, stack);
    if kind != Kind::ReturnInRegister {
        registers.ip = CodeAddress::returning_to(stack.word(cfa.wrapping_sub(8)).ok_or(Stop::StackUnreadable)?);
    }
    registers.values[RSP as usize] = cfa;
    registers.known &= 1 << RBX | 1 << RBP | 1 << RSP;
    Ok(())
}

/// [`step`] for the usual frame, in a third of the instructions: one that was called, has a plain
/// rule, and lies in `words`, a copy of `length` bytes from `start` on. For any other it changes nothing.
///
/// The stack pointer is `depth` bytes into the copy, a multiple of 8. Gives the caller's address and
/// depth, which it does not store in `registers`.
#[inline(always)]
pub fn step_within(
    rule: Rule,
    depth: u64,
    registers: &mut Registers,
    start: u64,
    words: &[u64; PAGE_WORDS],
    length: u64,
) -> Option<(CodeAddress, u64)> {
    let base = if rule.is_words_from(RSP) {
        depth
    } else {
        registers.get(RBP).filter(|rbp| rule.is_words_from(RBP) && rbp.is_multiple_of(8))?.wrapping_sub(start)
    };
    let cfa = base.wrapping_add_signed(rule.offset());
    if cfa.wrapping_sub(8) >= length {
        return None;
    }
    let below_cfa = |slot: u64| words[cfa.wrapping_sub(8 * slot) as usize / 8 % PAGE_WORDS];
    if let Some((rbp, rbx)) = rule.slots() {
        if (rbp | rbx) > cfa / 8 {
            return None;
        }
        for (register, slot) in [(RBP, rbp), (RBX, rbx)] {
            if slot != 0 {
                registers.values[register as usize] = below_cfa(slot);
                registers.known |= 1 << register;
            }
        }
    }
    Some((CodeAddress::returning_to(below_cfa(1)), cfa))
}

/// The rule at an interrupted address in code that keeps frame pointers. At the very start and
/// end of a function RBP is still the caller's, and following it would skip that caller.
#[inline(always)]
pub fn frame_pointer_rule(address: u64, code: &mut impl Memory) -> Rule {
    let mut bytes = [0u8; 3];
    code.read(address, &mut bytes, 3);
    match bytes {
        // push rbp; ret
        [0x55 | 0xc2 | 0xc3, ..] => Rule::new(Kind::Offset, RSP, 8),
        // mov rbp, rsp
        [0x48, 0x89, 0xe5] | [0x48, 0x8b, 0xec] => Rule::new(Kind::Offset, RSP, 16),
        _ => Rule::FRAME_POINTER,
    }
}

#[inline(always)]
fn restore(register: u8, saved: Saved, cfa: u64, registers: &mut Registers, stack: &mut impl Memory) {
    let address = match saved {
        Saved::Unchanged => return,
        Saved::Lost => None,
        Saved::At(offset) => Some(cfa.wrapping_add_signed(offset)),
        Saved::AtFramePointer => registers.get(RBP),
    };
    registers.set(register, address.and_then(|address| stack.word(address)));
}

/// Takes every register from the `ucontext_t` that the kernel pushed.
#[inline(always)]
fn leave_signal_frame(registers: &mut Registers, stack: &mut impl Memory) -> Result<(), Stop> {
    const MACHINE_CONTEXT_OFFSET: u64 = 40;
    let context = registers.sp().wrapping_add(MACHINE_CONTEXT_OFFSET);
    let ip = stack.word(context.wrapping_add(16 * 8)).ok_or(Stop::StackUnreadable)?;
    // Read in place and then reorder, because an eBPF stack has no room for a second copy.
    if !stack.read(context, &mut registers.values, 16 * 8) {
        return Err(Stop::StackUnreadable);
    }
    let (low, high) = registers.values.split_at_mut(8);
    for (low, high) in low.iter_mut().zip(high) {
        core::mem::swap(low, high);
    }
    // RDI RSI RBP RBX RDX RAX RCX RSP becomes RAX RDX RCX RBX RSI RDI RBP RSP.
    low.swap(0, 5);
    low.swap(1, 4);
    low.swap(2, 6);
    registers.ip = CodeAddress::interrupted(ip);
    registers.known = Registers::ALL_KNOWN;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Region;

    const STACK: u64 = 0x7000;

    fn interrupted_at(ip: u64) -> Registers {
        let mut values = [0; 16];
        values[RSP as usize] = STACK;
        Registers { values, ip: CodeAddress::interrupted(ip), known: Registers::ALL_KNOWN }
    }

    #[test]
    fn a_plain_frame_restores_its_saved_registers_and_forgets_the_rest() {
        let mut registers = interrupted_at(0x100);
        let rule = Rule::new(Kind::Offset, RSP, 32).saving(Saved::At(-16), Saved::At(-24));
        step(rule, &mut registers, &mut Region(STACK, vec![0, 0xb1, 0xb9, 0x555])).unwrap();
        assert_eq!((registers.get(RBX), registers.get(RBP), registers.get(0)), (Some(0xb1), Some(0xb9), None));
        assert_eq!((registers.sp(), registers.ip.get(), registers.ip.for_lookup()), (STACK + 32, 0x555, 0x554));
    }

    #[test]
    fn the_short_step_agrees_with_the_full_one_or_declines() {
        let words: [u64; PAGE_WORDS] = core::array::from_fn(|index| crate::mix(1, index as u64));
        let (mut random, mut agreed) = (1, 0);
        let mut below = |limit: u64| {
            random = crate::mix(random, 7);
            (random >> 20) % limit
        };
        for _ in 0..20_000 {
            let saved = [
                Saved::Unchanged,
                Saved::At(-16),
                Saved::At(-56),
                Saved::At(-4096),
                Saved::Lost,
                Saved::AtFramePointer,
            ];
            let kind = [Kind::Offset, Kind::Offset, Kind::Indirect, Kind::Plt][below(4) as usize];
            let rule = Rule::new(kind, [RSP, RBP, 0][below(3) as usize], 4 * below(1040) as i64 - 32)
                .saving(saved[below(6) as usize], saved[below(6) as usize]);
            let known = (below(256) & (1 << RBX | 1 << RBP)) | 1 << RSP;
            let mut before = Registers { values: [STACK; 16], known, ..interrupted_at(1) };
            let (mut short, mut full) = (before, before);
            let held = PAGE_WORDS - below(64) as usize;
            if let Some((ip, depth)) = step_within(rule, 0, &mut short, STACK, &words, 8 * held as u64) {
                (short.ip, short.values[RSP as usize]) = (ip, STACK + depth);
                step(rule, &mut full, &mut Region(STACK, words[..held].into())).unwrap();
                (before, agreed) = (full, agreed + 1);
            }
            assert_eq!(bytemuck::bytes_of(&short), bytemuck::bytes_of(&before), "{rule:?}");
        }
        assert!(agreed > 300, "{agreed}");
    }

    #[test]
    fn a_plt_stub_is_one_word_deeper_after_its_push() {
        for (ip, caller) in [(0x1026, 1), (0x102b, 2)] {
            let mut registers = interrupted_at(ip);
            step(Rule::new(Kind::Plt, RSP, 8).with_extra(11), &mut registers, &mut Region(STACK, vec![1, 2])).unwrap();
            assert_eq!(registers.ip.get(), caller);
        }
    }

    #[test]
    fn a_signal_frame_gives_all_registers_and_an_exact_address() {
        let mut registers = interrupted_at(0x100);
        let context = vec![0, 0, 0, 0, 0, 8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 0x999];
        step(Rule::SIGNAL, &mut registers, &mut Region(STACK, context)).unwrap();
        assert_eq!(registers.values, core::array::from_fn(|number| number as u64));
        assert_eq!(registers.ip.for_lookup(), 0x999);
    }

    #[test]
    fn a_frame_pointer_is_not_followed_before_it_is_set() {
        // push rbp; mov rbp, rsp; nop; ret
        let mut code = Region(0, vec![u64::from_le_bytes([0x55, 0x48, 0x89, 0xe5, 0x90, 0xc3, 0, 0])]);
        let rules = [0, 1, 4, 5].map(|address| frame_pointer_rule(address, &mut code));
        assert_eq!(rules.map(|rule| (rule.base(), rule.offset())), [(RSP, 8), (RSP, 16), (RBP, 16), (RSP, 8)]);
    }

    #[test]
    fn a_lost_base_register_stops_the_walk() {
        let mut registers = interrupted_at(0x100);
        let mut stack = Region(STACK, vec![1, 2, 3]);
        step(Rule::new(Kind::Offset, RSP, 8).saving(Saved::Lost, Saved::Unchanged), &mut registers, &mut stack)
            .unwrap();
        assert_eq!(step(Rule::FRAME_POINTER, &mut registers, &mut stack), Err(Stop::RegisterLost));
    }
}
