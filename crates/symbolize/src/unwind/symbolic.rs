//! Registers and memory that hold symbols in place of numbers.

use sampler_profile::intern::Interner;
use sampler_walker::cpu::{REGISTER_COUNT, STACK_POINTER};

/// Prologues store a handful of values; a bound keeps paths cheap to copy.
const MAX_STORES: usize = 32;

/// A symbol plus a constant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Value {
    pub symbol: u32,
    pub offset: i64,
}

impl Value {
    pub fn initial(register: u8) -> Self {
        Self { symbol: register.into(), offset: 0 }
    }

    /// `None` if they have different symbols.
    pub fn offset_from(self, other: Self) -> Option<i64> {
        (self.symbol == other.symbol).then(|| self.offset.wrapping_sub(other.offset))
    }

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
    pub registers: [Value; REGISTER_COUNT],
    stores: Vec<(Value, Value)>,
}

impl State {
    pub fn sp(&self) -> Value {
        self.registers[usize::from(STACK_POINTER)]
    }

    pub fn store(&mut self, address: Value, value: Value) {
        if let Some(store) = self.stores.iter_mut().find(|store| store.0 == address) {
            store.1 = value;
        } else if self.stores.len() < MAX_STORES {
            self.stores.push((address, value));
        }
    }

    pub fn is_unchanged(&self, register: u8) -> bool {
        self.registers[usize::from(register)] == Value::initial(register)
    }

    /// Where the register's first value was stored, as an offset from the first stack pointer.
    pub fn place_of_saved(&self, register: u8) -> Option<i64> {
        let mut places = self.stores.iter().filter(|store| store.1 == Value::initial(register));
        places.find_map(|store| store.0.offset_from(Value::initial(STACK_POINTER)))
    }
}

/// The symbols that all paths share.
pub(super) struct Machine {
    symbols: Interner<Symbol>,
}

impl Machine {
    pub fn start() -> (Self, State) {
        let machine = Self { symbols: (0..REGISTER_COUNT as u8).map(Symbol::Initial).collect() };
        (machine, State { registers: std::array::from_fn(|number| Value::initial(number as u8)), stores: Vec::new() })
    }

    pub fn symbol(&self, value: Value) -> Symbol {
        self.symbols[value.symbol as usize]
    }

    fn value_of(&mut self, symbol: Symbol) -> Value {
        Value { symbol: self.symbols.insert_full(symbol).0 as u32, offset: 0 }
    }

    pub fn opaque(&mut self) -> Value {
        self.value_of(Symbol::Opaque(self.symbols.len()))
    }

    pub fn load(&mut self, state: &State, address: Value) -> Value {
        match state.stores.iter().find(|store| store.0 == address) {
            Some(&(_, value)) => value,
            None => self.value_of(Symbol::Loaded(address)),
        }
    }

    /// Where `value` was loaded from, as an offset from `base`.
    pub fn place_of_loaded(&self, value: Value, base: Value) -> Option<i64> {
        match self.symbol(value) {
            Symbol::Loaded(place) if value.offset == 0 => place.offset_from(base),
            _ => None,
        }
    }
}
