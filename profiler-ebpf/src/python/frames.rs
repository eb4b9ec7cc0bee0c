//! Walks one thread state's frames from the leaf, and the anchors that tie them to the C stack.

use bytemuck::{Pod, Zeroable};

use super::Fields;
use super::layout::{Interpreter, Layout, link};
use super::threads::Running;
use crate::memory::Memory;

/// From 3.14 a reference to a code object has flags in its low bits.
const TAG_BITS: u64 = 7;

pub enum Item {
    /// Its code object is in [`Walk::code`].
    Frame {
        position: i64,
    },
    Anchor(u64),
    End,
    Unreadable,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Walk {
    frame: u64,
    /// The innermost `cframe` not yet given as an anchor, or 0 when only the root one is left.
    cframe: u64,
    outer_cframe: u64,
    root_cframe: u64,
    /// The first frame that `cframe` does not run.
    group_end: u64,
    frame_fields: Fields,
    pub code_address: u64,
    pub code: Fields,
}

impl Walk {
    #[inline(always)]
    pub fn begin(&mut self, layout: &Layout, running: &Running, memory: &mut impl Memory) {
        self.frame = running.frame;
        self.cframe = 0;
        self.root_cframe = running.state.wrapping_add(layout.thread_root_cframe.into());
        if matches!(layout.link, link::CFRAME_EACH | link::CFRAME_GROUP) {
            self.enter_cframe(layout, running.cframe, memory);
        }
    }

    #[inline(always)]
    pub fn next(&mut self, interpreter: &Interpreter, memory: &mut impl Memory) -> Item {
        let layout = &interpreter.layout;
        if self.cframe != 0 && (self.frame == self.group_end || self.frame == 0) {
            let anchor = self.cframe;
            self.enter_cframe(layout, self.outer_cframe, memory);
            return Item::Anchor(anchor);
        }
        let frame = self.frame;
        if frame == 0 {
            return Item::End;
        }
        if !self.frame_fields.load(memory, frame, layout.frame_bytes) {
            return Item::Unreadable;
        }
        self.frame = self.frame_fields.at(layout.frame_previous);
        if layout.link == link::ENTRY_FRAME
            && self.frame_fields.at(layout.frame_owner) & 0xff >= layout.entry_owner.into()
        {
            return Item::Anchor(frame);
        }
        self.code_address = self.frame_fields.at(layout.frame_code) & !TAG_BITS;
        if !self.code.load(memory, self.code_address, layout.code_bytes)
            || (interpreter.code_type != 0 && self.code.at(layout.object_type) != interpreter.code_type)
        {
            return Item::Unreadable;
        }
        Item::Frame { position: self.position(layout, memory) }
    }

    #[inline(always)]
    fn enter_cframe(&mut self, layout: &Layout, cframe: u64, memory: &mut impl Memory) {
        self.outer_cframe = memory.word(cframe.wrapping_add(layout.cframe_previous.into())).unwrap_or(0);
        self.cframe = if cframe == self.root_cframe || self.outer_cframe == 0 { 0 } else { cframe };
        self.group_end = 0;
        if layout.link == link::CFRAME_GROUP && self.cframe != 0 {
            self.group_end = memory.word(self.outer_cframe.wrapping_add(layout.cframe_frame.into())).unwrap_or(0);
        }
    }

    #[inline(always)]
    fn position(&self, layout: &Layout, memory: &mut impl Memory) -> i64 {
        let mut instruction = self.frame_fields.at(layout.frame_instruction);
        if layout.code_bytecode != 0 {
            let mut bytecode = self.code_address.wrapping_add(layout.code_bytecode.into());
            let copy = u64::from(self.frame_fields.at(layout.frame_bytecode_copy) as u32);
            if layout.code_bytecode_copies != 0 && copy != 0 {
                let entries = self.code.at(layout.code_bytecode_copies).wrapping_add(layout.copies_entries.into());
                bytecode = memory.word(entries.wrapping_add(copy * 8)).unwrap_or(bytecode);
            }
            instruction = instruction.wrapping_sub(bytecode);
        }
        (instruction as i32).into()
    }
}
