//! What arm64's instructions do to the registers and the stack.

use sampler_walker::cpu::{LINK, STACK_POINTER};

use super::{Instruction, flow};
use crate::unwind::code::Flow;
use crate::unwind::symbolic::{Machine, State, Value};

/// In most instructions, the stack pointer's number stands for a register that is always zero.
const ZERO: usize = STACK_POINTER as usize;
const LAST_CLOBBERED_BY_CALLS: usize = 18;

pub(in crate::unwind) struct Executor {
    /// The symbol of plain numbers, which large frames add to the stack pointer.
    zero: Option<Value>,
}

/// A load or a store, of one register or of two.
struct Transfer {
    is_load: bool,
    is_pair: bool,
    /// `None` if it is not of whole 64-bit registers, or if a register gives it.
    offset: Option<i64>,
    /// What is then added to the base.
    base_change: i64,
}

impl Transfer {
    fn of(instruction: &Instruction) -> Option<Self> {
        let (size, is_vector) = (instruction.bits(30, 2), instruction.bits(26, 1) == 1);
        let is_pair = instruction.is(0x3a00_0000, 0x2800_0000);
        // The modes are 1 to change the base after the access, and 3 to change it before.
        let (offset, mode) = if is_pair {
            let scale = if is_vector { 4 << size } else { 4 << (size / 2) };
            (Some(scale * instruction.signed_bits(15, 7)), instruction.bits(23, 2))
        } else if instruction.is(0x3b00_0000, 0x3900_0000) {
            (Some(8 * i64::from(instruction.bits(10, 12))), 0)
        } else if instruction.is(0x3b20_0000, 0x3800_0000) {
            (Some(instruction.signed_bits(12, 9)), instruction.bits(10, 2))
        } else if instruction.is(0x3b20_0c00, 0x3820_0800) {
            (None, 0)
        } else {
            return None;
        };
        let kind = instruction.bits(22, if is_pair { 1 } else { 2 });
        let is_prefetch = !is_pair && (size, kind) == (3, 2);
        let is_whole = !is_vector && !is_prefetch && size == if is_pair { 2 } else { 3 };
        Some(Self {
            is_load: kind != 0 && !is_vector && !is_prefetch,
            is_pair,
            offset: offset.filter(|_| is_whole).map(|offset| if mode == 1 { 0 } else { offset }),
            base_change: offset.filter(|_| mode % 2 == 1).unwrap_or(0),
        })
    }
}

impl Executor {
    pub fn new() -> Self {
        Self { zero: None }
    }

    pub fn execute(&mut self, machine: &mut Machine, state: &mut State, instruction: &Instruction) {
        let zero = *self.zero.get_or_insert_with(|| machine.opaque());
        let is = |mask, value| instruction.is(mask, value);
        let [target, base, second, other] = [0, 5, 10, 16].map(|lowest| instruction.bits(lowest, 5) as usize);
        let sign = if instruction.bits(30, 1) == 0 { 1 } else { -1 };
        let value_of = |state: &State, register| if register == ZERO { zero } else { state.registers[register] };
        let set = |state: &mut State, register: usize, value| {
            if register != ZERO {
                state.registers[register] = value;
            }
        };
        if let Some(transfer) = Transfer::of(instruction) {
            let address = transfer.offset.map(|offset| state.registers[base].plus(offset));
            state.registers[base] = state.registers[base].plus(transfer.base_change);
            for (register, offset) in [(target, 0), (second, 8)].into_iter().take(1 + usize::from(transfer.is_pair)) {
                let value = match (address.map(|address| address.plus(offset)), transfer.is_load) {
                    (Some(address), true) => machine.load(state, address),
                    (None, true) => machine.opaque(),
                    (address, false) => {
                        address.into_iter().for_each(|address| state.store(address, value_of(state, register)));
                        continue;
                    }
                };
                set(state, register, value);
            }
        } else if is(0xbf80_0000, 0x9100_0000) {
            // add or sub of a constant, which also copies the stack pointer
            let constant = i64::from(instruction.bits(10, 12)) << (12 * instruction.bits(22, 1));
            state.registers[target] = state.registers[base].plus(sign * constant);
        } else if is(0xbfe0_0000, 0x8b20_0000) {
            // add or sub of a register, in the form that takes the stack pointer
            let number = value_of(state, other).offset_from(zero).filter(|_| is(0xfc00, 0x6000));
            let sum = number.map(|number| state.registers[base].plus(number.wrapping_mul(sign)));
            state.registers[target] = sum.unwrap_or_else(|| machine.opaque());
        } else if is(0xffe0_ffe0, 0xaa00_03e0) {
            // mov of a register
            set(state, target, value_of(state, other));
        } else if is(0x7f80_0000, 0x5280_0000) {
            // mov of a constant
            set(state, target, zero.plus(i64::from(instruction.bits(5, 16)) << (16 * instruction.bits(21, 2))));
        } else if is(0xff80_001f, 0x9200_001f) || is(0xffa0_f81f, 0x0420_501f) {
            // and, to align the stack; addvl and addpl, to make room for SVE's vectors
            state.registers[target] = machine.opaque();
        } else if matches!(flow(instruction), Flow::Call(_)) {
            (0..=LAST_CLOBBERED_BY_CALLS)
                .chain([LINK.into()])
                .for_each(|register| set(state, register, machine.opaque()));
        } else if writes_integer_register(instruction) {
            set(state, target, machine.opaque());
        }
    }
}

/// For any instruction that was not understood.
fn writes_integer_register(instruction: &Instruction) -> bool {
    let is = |mask, value| instruction.is(mask, value);
    let computes = is(0x1c00_0000, 0x1000_0000) || is(0x0e00_0000, 0x0a00_0000);
    // ccmp and ccmn have flags in that place. Signing a pointer, or taking that back, leaves its address as it is.
    let changes_nothing = is(0x1fe0_0000, 0x1a40_0000) || is(0xffff_8000, 0xdac1_0000);
    // mrs; a literal, an exclusive or an atomic load
    let loads = [
        (0xfff0_0000, 0xd530_0000),
        (0x3f00_0000, 0x1800_0000),
        (0x3f40_0000, 0x0840_0000),
        (0x3f20_0c00, 0x3820_0000),
    ];
    // fmov and conversions to an integer; smov and umov
    let is_from_vector = is(0x5f20_fc00, 0x1e20_0000) && ![2, 3, 7].contains(&instruction.bits(16, 3));
    (computes && !changes_nothing)
        || loads.into_iter().any(|(mask, value)| is(mask, value))
        || is_from_vector
        || is(0xbfe0_ec00, 0x0e00_2c00)
}
