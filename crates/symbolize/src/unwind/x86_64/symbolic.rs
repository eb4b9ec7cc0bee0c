//! Runs instructions on symbols in place of numbers, as far as they move registers and the stack.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use sampler_profile::intern::Interner;
use sampler_walker::cpu::{RBP, RSP};

/// Prologues store a handful of values; a bound keeps paths cheap to copy.
const MAX_STORES: usize = 32;
const CLOBBERED_BY_CALLS: [usize; 9] = [0, 1, 2, 4, 5, 8, 9, 10, 11];

/// A symbol plus a constant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Value {
    pub symbol: u32,
    pub offset: i64,
}

impl Value {
    pub fn plus(self, offset: i64) -> Self {
        Self { offset: self.offset.wrapping_add(offset), ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Symbol {
    /// What a register held at the start, by DWARF's number.
    Initial(u8),
    /// What memory held at the start.
    Loaded(Value),
    /// Equal to nothing but itself.
    Opaque(usize),
}

/// The registers, and what was stored, along one path.
#[derive(Clone)]
pub(super) struct State {
    pub registers: [Value; 16],
    stores: Vec<(Value, Value)>,
}

impl State {
    pub fn sp(&self) -> Value {
        self.registers[RSP as usize]
    }
}

pub(super) struct Machine {
    symbols: Interner<Symbol>,
    info: InstructionInfoFactory,
}

fn dwarf_number(register: Register) -> Option<usize> {
    const BY_ENCODING: [usize; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr64().then(|| BY_ENCODING[register.number()])
}

impl Machine {
    pub fn start() -> (Self, State) {
        let machine = Self { symbols: (0..16).map(Symbol::Initial).collect(), info: InstructionInfoFactory::new() };
        (
            machine,
            State {
                registers: std::array::from_fn(|number| Value { symbol: number as u32, offset: 0 }),
                stores: Vec::new(),
            },
        )
    }

    pub fn symbol(&self, value: Value) -> Symbol {
        self.symbols[value.symbol as usize]
    }

    fn value_of(&mut self, symbol: Symbol) -> Value {
        Value { symbol: self.symbols.insert_full(symbol).0 as u32, offset: 0 }
    }

    fn opaque(&mut self) -> Value {
        self.value_of(Symbol::Opaque(self.symbols.len()))
    }

    pub fn load(&mut self, state: &State, address: Value) -> Value {
        match state.stores.iter().find(|store| store.0 == address) {
            Some(&(_, value)) => value,
            None => self.value_of(Symbol::Loaded(address)),
        }
    }

    fn store(state: &mut State, address: Value, value: Value) {
        if let Some(store) = state.stores.iter_mut().find(|store| store.0 == address) {
            store.1 = value;
        } else if state.stores.len() < MAX_STORES {
            state.stores.push((address, value));
        }
    }

    fn pop(&mut self, state: &mut State) -> Value {
        let top = state.sp();
        state.registers[RSP as usize] = top.plus(8);
        self.load(state, top)
    }

    pub fn execute(&mut self, state: &mut State, instruction: &Instruction) {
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
            (Mnemonic::Mov, Some(target), _, Some(address), _) => state.registers[target] = self.load(state, address),
            (Mnemonic::Mov, _, Some(source), Some(address), _) => Self::store(state, address, state.registers[source]),
            (Mnemonic::Lea, Some(target), _, Some(address), _) => state.registers[target] = address,
            (Mnemonic::Add, Some(target), _, _, Some(constant)) => {
                state.registers[target] = state.registers[target].plus(constant)
            }
            (Mnemonic::Sub, Some(target), _, _, Some(constant)) => {
                state.registers[target] = state.registers[target].plus(constant.wrapping_neg())
            }
            (Mnemonic::Push | Mnemonic::Pushfq, source, ..) => {
                let value = source.map_or_else(|| self.opaque(), |source| state.registers[source]);
                state.registers[RSP as usize] = state.sp().plus(-8);
                Self::store(state, state.sp(), value);
            }
            (Mnemonic::Pop | Mnemonic::Popfq, target, ..) => {
                let value = self.pop(state);
                if let Some(target) = target {
                    state.registers[target] = value;
                }
            }
            (Mnemonic::Leave, ..) => {
                state.registers[RSP as usize] = state.registers[RBP as usize];
                state.registers[RBP as usize] = self.pop(state);
            }
            (Mnemonic::Call, ..) => {
                CLOBBERED_BY_CALLS.into_iter().for_each(|number| state.registers[number] = self.opaque())
            }
            _ => {
                let written = (self.info.info(instruction).used_registers().iter())
                    .filter(|used| {
                        !matches!(used.access(), OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess)
                    })
                    .filter_map(|used| dwarf_number(used.register().full_register()))
                    .fold(0u16, |mask, number| mask | 1 << number);
                (0..16)
                    .filter(|number| written >> number & 1 == 1)
                    .for_each(|number| state.registers[number] = self.opaque());
            }
        }
    }
}
