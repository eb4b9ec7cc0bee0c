//! What a thread has to do with its interpreter's GIL, garbage collector and contexts.

use bytemuck::{Pod, Zeroable};

use super::Fields;
use super::layout::Interpreter;
use super::threads::Own;
use crate::memory::Memory;

/// All zero for a thread that Python does not know.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Activity {
    /// The low half of the GIL's address. From 3.12 each interpreter in a process may have its own.
    pub gil: u32,
    pub flags: u16,
    /// The low bits of how often the thread has entered or left a context of `contextvars`. An event loop runs each
    /// callback in one, so samples with the same count are of the same callback.
    pub context_version: u16,
}

impl Activity {
    pub const HOLDS_GIL: u16 = 1;
    pub const AWAITS_GIL: u16 = 2;
    /// Some thread of the interpreter is collecting garbage, which may be another.
    pub const INTERPRETER_COLLECTS: u16 = 4;
    /// Without this, `context_version` means nothing.
    pub const USES_CONTEXTS: u16 = 8;

    /// `futex` is the first argument of the system call that the thread is in, or 0.
    #[inline(always)]
    pub fn read(python: &Interpreter, own: &Own, futex: u64, fields: &mut Fields, memory: &mut impl Memory) -> Self {
        let layout = &python.layout;
        let (gil, collecting) = (
            match layout.runtime_gil {
                0 => memory.word(own.interpreter.wrapping_add(layout.interpreter_gil.into())).unwrap_or(0),
                offset => python.runtime.wrapping_add(offset.into()),
            },
            match layout.runtime_collecting {
                0 => own.interpreter.wrapping_add(layout.interpreter_collecting.into()),
                offset => python.runtime.wrapping_add(offset.into()),
            },
        );
        let mut flags = 0;
        if fields.load(memory, gil, layout.gil_locked.wrapping_add(8))
            && fields.at(layout.gil_locked) as u32 == 1
            && fields.at(layout.gil_holder) == own.state
        {
            flags = Self::HOLDS_GIL;
        } else if futex.wrapping_sub(gil) < layout.gil_bytes.into() {
            // Its mutexes and condition variables are part of it.
            flags = Self::AWAITS_GIL;
        }
        if memory.word(collecting).is_some_and(|word| word as u32 == 1) {
            flags |= Self::INTERPRETER_COLLECTS;
        }
        if own.context_version != 0 {
            flags |= Self::USES_CONTEXTS;
        }
        Self { gil: gil as u32, flags, context_version: own.context_version as u16 }
    }

    pub fn has(self, flag: u16) -> bool {
        self.flags & flag != 0
    }
}
