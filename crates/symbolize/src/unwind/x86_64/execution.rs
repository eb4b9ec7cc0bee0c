//! What x86-64's instructions do to the registers and the stack.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use sampler_walker::cpu::{RBP, RSP};

use crate::unwind::symbolic::{Machine, State, Value};

const CLOBBERED_BY_CALLS: [usize; 9] = [0, 1, 2, 4, 5, 8, 9, 10, 11];

fn dwarf_number(register: Register) -> Option<usize> {
    const BY_ENCODING: [usize; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr64().then(|| BY_ENCODING[register.number()])
}

pub(in crate::unwind) struct Executor(InstructionInfoFactory);

impl Executor {
    pub fn new() -> Self {
        Self(InstructionInfoFactory::new())
    }

    fn pop(machine: &mut Machine, state: &mut State) -> Value {
        let top = state.sp();
        state.registers[RSP as usize] = top.plus(8);
        machine.load(state, top)
    }

    pub fn execute(&mut self, machine: &mut Machine, state: &mut State, instruction: &Instruction) {
        let register = |operand| {
            (instruction.op_kind(operand) == OpKind::Register)
                .then(|| dwarf_number(instruction.op_register(operand)))
                .flatten()
        };
        let address = dwarf_number(instruction.memory_base())
            .filter(|_| instruction.memory_index() == Register::None)
            .map(|base| state.registers[base].plus(instruction.memory_displacement64() as i64));
        let constant = instruction.try_immediate(1).ok().map(|constant| constant as i64);
        match (instruction.mnemonic(), register(0), register(1), address, constant) {
            (Mnemonic::Mov, Some(target), Some(source), ..) => state.registers[target] = state.registers[source],
            (Mnemonic::Mov, Some(target), _, Some(address), _) => {
                state.registers[target] = machine.load(state, address)
            }
            (Mnemonic::Mov, _, Some(source), Some(address), _) => state.store(address, state.registers[source]),
            (Mnemonic::Lea, Some(target), _, Some(address), _) => state.registers[target] = address,
            (Mnemonic::Add, Some(target), _, _, Some(constant)) => {
                state.registers[target] = state.registers[target].plus(constant)
            }
            (Mnemonic::Sub, Some(target), _, _, Some(constant)) => {
                state.registers[target] = state.registers[target].plus(constant.wrapping_neg())
            }
            (Mnemonic::Push | Mnemonic::Pushfq, source, ..) => {
                let value = source.map_or_else(|| machine.opaque(), |source| state.registers[source]);
                state.registers[RSP as usize] = state.sp().plus(-8);
                state.store(state.sp(), value);
            }
            (Mnemonic::Pop | Mnemonic::Popfq, target, ..) => {
                let value = Self::pop(machine, state);
                if let Some(target) = target {
                    state.registers[target] = value;
                }
            }
            (Mnemonic::Leave, ..) => {
                state.registers[RSP as usize] = state.registers[RBP as usize];
                state.registers[RBP as usize] = Self::pop(machine, state);
            }
            (Mnemonic::Call, ..) => {
                CLOBBERED_BY_CALLS.into_iter().for_each(|number| state.registers[number] = machine.opaque())
            }
            _ => {
                let written = (self.0.info(instruction).used_registers().iter())
                    .filter(|used| {
                        !matches!(used.access(), OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess)
                    })
                    .filter_map(|used| dwarf_number(used.register().full_register()))
                    .fold(0u16, |mask, number| mask | 1 << number);
                (0..16)
                    .filter(|number| written >> number & 1 == 1)
                    .for_each(|number| state.registers[number] = machine.opaque());
            }
        }
    }
}
