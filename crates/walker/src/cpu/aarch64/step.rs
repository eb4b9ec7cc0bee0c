//! One step of a native walk.

use super::{FRAME_POINTER, Kind, LINK, REGISTER_COUNT, Rule, STACK_POINTER, Saved};
use crate::cpu::Registers;
use crate::memory::{Memory, PAGE_WORDS};
use crate::{CodeAddress, Stop};

/// Pointer authentication signs a return address in the bits above the 48 that Linux gives to programs.
#[inline(always)]
fn without_signature(return_address: u64) -> CodeAddress {
    CodeAddress::returning_to(return_address & ((1 << 48) - 1))
}

/// Moves `registers` to the caller's frame. After an error their contents mean nothing.
#[inline(always)]
pub fn step(rule: Rule, registers: &mut Registers, stack: &mut impl Memory) -> Result<(), Stop> {
    match rule.kind() {
        Kind::Missing => return Err(Stop::NoRule),
        Kind::Root => return Err(Stop::Root),
        Kind::Signal => return leave_signal_frame(registers, stack),
        Kind::Offset => {}
    }
    let cfa = registers.get(rule.base()).ok_or(Stop::RegisterLost)?.wrapping_add_signed(rule.offset());
    // The frame pointer is usually the lower one, and a reader that holds one page should move only upwards.
    match rule.frame_pointer() {
        Saved::Unchanged => {}
        Saved::Lost => registers.set(FRAME_POINTER, None),
        Saved::At(offset) => registers.set(FRAME_POINTER, stack.word(cfa.wrapping_add_signed(offset))),
    }
    registers.ip = without_signature(match rule.link_offset() {
        0 => registers.get(LINK).ok_or(Stop::RegisterLost)?,
        offset => stack.word(cfa.wrapping_add_signed(offset)).ok_or(Stop::StackUnreadable)?,
    });
    registers.set_sp(cfa);
    registers.known &= 1 << FRAME_POINTER | 1 << STACK_POINTER;
    Ok(())
}

/// [`step`] for the usual frame, in fewer instructions: one that was called, and lies in `words`, a copy of `length`
/// bytes from `start` on. For any other it changes nothing.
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
    if rule.kind() != Kind::Offset || rule.link_offset() == 0 {
        return None;
    }
    let base = match rule.base() {
        STACK_POINTER => depth,
        FRAME_POINTER => registers.get(FRAME_POINTER).filter(|value| value.is_multiple_of(8))?.wrapping_sub(start),
        _ => return None,
    };
    let cfa = base.wrapping_add_signed(rule.offset());
    let word_at = |offset: i64| {
        let place = cfa.wrapping_add_signed(offset);
        (place < length).then(|| words[place as usize / 8 % PAGE_WORDS])
    };
    let return_address = word_at(rule.link_offset())?;
    match rule.frame_pointer() {
        Saved::Unchanged => {}
        Saved::Lost => return None,
        Saved::At(offset) => registers.set(FRAME_POINTER, Some(word_at(offset)?)),
    }
    Some((without_signature(return_address), cfa))
}

/// The rule at an interrupted address in code that keeps frame pointers. At the very start and
/// end of a function the frame pointer is still the caller's, and following it would skip that caller.
#[inline(always)]
pub fn frame_pointer_rule(address: u64, code: &mut impl Memory) -> Rule {
    let mut instruction = 0u32;
    code.read(address, &mut instruction, 4);
    match instruction {
        // bti c; paciasp; pacibsp; stp x29, x30, [sp, #-16]!
        0xd503_245f | 0xd503_233f | 0xd503_237f | 0xa9bf_7bfd => Rule::NO_FRAME,
        // autiasp; autibsp; ret
        0xd503_23bf | 0xd503_23ff | 0xd65f_03c0 => Rule::NO_FRAME,
        // mov x29, sp
        0x9100_03fd => const { Rule::new(STACK_POINTER, 16, Saved::Unchanged, Saved::Unchanged) },
        _ => Rule::FRAME_POINTER,
    }
}

/// Takes every register from the `ucontext_t` that the kernel pushed, above a `siginfo_t`.
#[inline(always)]
fn leave_signal_frame(registers: &mut Registers, stack: &mut impl Memory) -> Result<(), Stop> {
    const FIRST_REGISTER_OFFSET: u64 = 312;
    let first = registers.sp().wrapping_add(FIRST_REGISTER_OFFSET);
    let ip = stack.word(first.wrapping_add(8 * REGISTER_COUNT as u64)).ok_or(Stop::StackUnreadable)?;
    if !stack.read(first, &mut registers.values, 8 * REGISTER_COUNT) {
        return Err(Stop::StackUnreadable);
    }
    (registers.ip, registers.known) = (CodeAddress::interrupted(ip), Registers::ALL_KNOWN);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Region;

    const STACK: u64 = 0x7000;

    fn with_link(link: u64) -> Registers {
        let mut registers = Registers { values: [STACK; 32], ip: CodeAddress::interrupted(4), known: 0 };
        registers.set(LINK, Some(link));
        registers.known |= 1 << STACK_POINTER | 1 << FRAME_POINTER;
        registers
    }

    #[test]
    fn only_an_interrupted_frame_returns_through_the_link_register() {
        let (mut registers, mut stack) = (with_link(0x002b_0000_0000_0554), Region(STACK, vec![]));
        step(Rule::NO_FRAME, &mut registers, &mut stack).unwrap();
        assert_eq!((registers.ip.get(), registers.sp()), (0x554, STACK));
        assert_eq!(step(Rule::NO_FRAME, &mut registers, &mut stack), Err(Stop::RegisterLost));
    }

    #[test]
    fn the_short_step_agrees_with_the_full_one_or_declines() {
        let words: [u64; PAGE_WORDS] = core::array::from_fn(|index| crate::mix(1, index as u64));
        let places = [Saved::Unchanged, Saved::Lost, Saved::At(-8), Saved::At(-16), Saved::At(-48), Saved::At(-4096)];
        let mut agreed = 0;
        for (base, offset) in [0, FRAME_POINTER, STACK_POINTER].into_iter().zip([48, 16, 48]).chain([(31, 4112)]) {
            for rule in places.into_iter().flat_map(|link| places.map(|saved| Rule::new(base, offset, link, saved))) {
                let mut before = Registers { known: 1 << STACK_POINTER | 1 << FRAME_POINTER, ..with_link(0) };
                let mut short = before;
                if let Some((ip, depth)) = step_within(rule, 0, &mut short, STACK, &words, 4096) {
                    (short.ip, short.values[31], agreed) = (ip, STACK + depth, agreed + 1);
                    step(rule, &mut before, &mut Region(STACK, words.into())).unwrap();
                }
                assert_eq!(bytemuck::bytes_of(&short), bytemuck::bytes_of(&before), "{rule:?}");
            }
        }
        assert!(agreed > 20, "{agreed}");
    }
}
