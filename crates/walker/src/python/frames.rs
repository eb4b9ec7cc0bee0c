//! Walks one thread state's frames from the leaf, and the anchors that tie them to the C stack.

use bytemuck::{Pod, Zeroable};

use super::layout::{Interpreter, Layout, link};
use super::threads::Running;
use super::{CodeContext, Fields};
use crate::memory::{Memory, PAGE_BYTES};
use crate::mix;

/// From 3.14 a frame's reference to an object has flags in its low bits.
pub const TAG_BITS: u64 = 7;
const WINDOW_WORDS: usize = 512;

pub enum Item {
    /// A hash of the frame's code address, instruction and globals.
    Frame(u64),
    Anchor(u64),
    End,
    Unreadable,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Walk {
    next_frame: u64,
    /// The innermost `cframe` not yet given as an anchor, or 0 when only the root one is left.
    cframe: u64,
    outer_cframe: u64,
    root_cframe: u64,
    /// The first frame that `cframe` does not run.
    group_end: u64,
    frame: u64,
    start: Start,
    window: Window,
    pub code_address: u64,
    pub code: Fields,
}

/// The links that a call of the evaluation loop may not have stored yet: that to its frame, and that from its entry
/// frame to its caller. If one of them leads nowhere, the caller is found through the `cframe`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Start {
    /// 0 if no link is in doubt.
    cframe: u64,
    doubtful_frame: u64,
    has_passed_entry: u64,
}

/// A copy of the current frame. From 3.11 its callers lie just below it, so they come along.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Window {
    start: u64,
    /// Where the highest frame that it holds starts.
    last: u64,
    /// The current frame's offset.
    frame: u64,
    words: [u64; WINDOW_WORDS],
}

impl Window {
    #[inline(always)]
    fn move_to(&mut self, layout: &Layout, frame: u64, memory: &mut impl Memory) -> bool {
        if frame < self.start || frame > self.last {
            let end = frame.wrapping_add(layout.frame_bytes.into());
            let lowest = (frame & !(PAGE_BYTES - 1)).max(end.wrapping_sub(8 * WINDOW_WORDS as u64));
            (self.start, self.last) = (if layout.code_bytecode == 0 { frame } else { lowest }, frame);
            if !memory.read(self.start, &mut self.words, end.wrapping_sub(self.start) as usize) {
                return false;
            }
        }
        self.frame = frame.wrapping_sub(self.start);
        frame.is_multiple_of(8)
    }

    #[inline(always)]
    fn pointer(&self, offset: u16) -> u64 {
        self.words[self.frame.wrapping_add(offset.into()) as usize / 8 % WINDOW_WORDS]
    }

    /// As [`Fields::at`].
    #[inline(always)]
    fn at(&self, offset: u16) -> u64 {
        self.pointer(offset) >> (offset % 8 * 8)
    }
}

impl Walk {
    #[inline(always)]
    pub fn begin(&mut self, layout: &Layout, running: &Running, memory: &mut impl Memory) {
        self.next_frame = running.frame;
        self.cframe = 0;
        self.root_cframe = running.state.wrapping_add(layout.thread_root_cframe.into());
        self.window.last = 0;
        if matches!(layout.link, link::CFRAME_EACH | link::CFRAME_GROUP) {
            self.enter_cframe(layout, running.cframe, memory);
        }
        self.frame = running.frame;
        self.start = Start { cframe: running.starting_cframe, doubtful_frame: running.frame, has_passed_entry: 0 };
        if running.frame == 0 {
            self.pass_over_starting_frame(layout, memory);
        }
    }

    #[inline(always)]
    pub fn next(&mut self, layout: &Layout, memory: &mut impl Memory) -> Item {
        let frame = self.next_frame;
        if self.cframe != 0 && (frame == self.group_end || frame == 0) {
            let anchor = self.cframe;
            self.enter_cframe(layout, self.outer_cframe, memory);
            return Item::Anchor(anchor);
        }
        if frame == 0 {
            return Item::End;
        }
        self.frame = frame;
        let window = &mut self.window;
        if !window.move_to(layout, frame, memory) {
            return Item::Unreadable;
        }
        self.next_frame = window.pointer(layout.frame_previous);
        if layout.link == link::ENTRY_FRAME && window.at(layout.frame_owner) & 0xff >= layout.entry_owner.into() {
            if core::mem::replace(&mut self.start.has_passed_entry, 1) == 0 {
                self.start.doubtful_frame = self.next_frame;
            }
            return Item::Anchor(frame);
        }
        self.code_address = window.pointer(layout.frame_code) & !TAG_BITS;
        let instruction = window.at(layout.frame_instruction) << 32;
        Item::Frame(mix(mix(self.code_address, instruction), window.pointer(layout.frame_globals)))
    }

    /// For a frame that could not be read. True if its link was in doubt, and the walk can go on with the caller.
    #[inline(always)]
    pub fn pass_over_starting_frame(&mut self, layout: &Layout, memory: &mut impl Memory) -> bool {
        let cframe = core::mem::take(&mut self.start.cframe);
        if cframe != 0
            && self.frame == self.start.doubtful_frame
            && let Some(outer) = memory.word(cframe.wrapping_add(layout.cframe_previous.into()))
            && let Some(caller) = memory.word(outer.wrapping_add(layout.cframe_frame.into()))
        {
            (self.next_frame, self.window.last) = (caller, 0);
            return true;
        }
        false
    }

    /// Reads the current frame's code object into `code`, and gives the instruction's position.
    #[inline(always)]
    pub fn read_code(&mut self, interpreter: &Interpreter, memory: &mut impl Memory) -> Option<i64> {
        let layout = &interpreter.layout;
        if !self.code.load(memory, self.code_address, layout.code_bytes)
            || (interpreter.code_type != 0 && self.code.at(layout.object_type) != interpreter.code_type)
        {
            return None;
        }
        let mut instruction = self.window.at(layout.frame_instruction);
        if layout.code_bytecode != 0 {
            let mut bytecode = self.code_address.wrapping_add(layout.code_bytecode.into());
            let copy = u64::from(self.window.at(layout.frame_bytecode_copy) as u32);
            if layout.code_bytecode_copies != 0 && copy != 0 {
                let entries = self.code.at(layout.code_bytecode_copies).wrapping_add(layout.copies_entries.into());
                bytecode = memory.word(entries.wrapping_add(copy * 8)).unwrap_or(bytecode);
            }
            instruction = instruction.wrapping_sub(bytecode);
        }
        Some((instruction as i32).into())
    }

    #[inline(always)]
    pub fn frame_address(&self) -> u64 {
        self.frame
    }

    /// The address of the current frame's array of variables.
    #[inline(always)]
    pub fn first_local(&self, layout: &Layout) -> u64 {
        self.frame_address().wrapping_add(layout.frame_locals.into())
    }

    /// Fills in `context` from the current frame.
    #[inline(always)]
    pub fn read_context(&self, layout: &Layout, context: &mut CodeContext, memory: &mut impl Memory) {
        context.globals = self.window.pointer(layout.frame_globals);
        context.function = self.window.pointer(layout.frame_function) & !TAG_BITS;
        context.argument = memory.word(self.first_local(layout)).unwrap_or(0) & !TAG_BITS;
        context.argument_type = memory.word(context.argument.wrapping_add(layout.object_type.into())).unwrap_or(0);
    }

    #[inline(always)]
    fn enter_cframe(&mut self, layout: &Layout, cframe: u64, memory: &mut impl Memory) {
        (self.cframe, self.group_end) = (0, 0);
        if cframe != self.root_cframe
            && let Some(outer @ 1..) = memory.word(cframe.wrapping_add(layout.cframe_previous.into()))
        {
            (self.cframe, self.outer_cframe) = (cframe, outer);
            if layout.link == link::CFRAME_GROUP && outer != self.root_cframe {
                self.group_end = memory.word(outer.wrapping_add(layout.cframe_frame.into())).unwrap_or(0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Region;

    #[test]
    fn a_call_that_has_not_stored_its_frame_is_passed_over() {
        let layout = Layout {
            link: link::ENTRY_FRAME,
            cframe_previous: 8,
            frame_bytes: 16,
            entry_owner: 255,
            ..Layout::zeroed()
        };
        let (cframe, outer_cframe, caller) = (64, 128, 256);
        let mut memory = Region(0, vec![0; 64]);
        (memory.1[cframe / 8 + 1], memory.1[outer_cframe / 8]) = (outer_cframe as u64, caller);
        let first_frame = |frame, starting_cframe, memory: &mut Region| {
            let mut walk = Walk::zeroed();
            walk.begin(&layout, &Running { state: 0, frame, cframe: cframe as u64, starting_cframe }, memory);
            let is_frame = |walk: &mut Walk, memory: &mut Region| matches!(walk.next(&layout, memory), Item::Frame(_));
            let is_found = is_frame(&mut walk, memory)
                || (walk.pass_over_starting_frame(&layout, memory) && is_frame(&mut walk, memory));
            is_found.then(|| walk.frame_address())
        };
        for stale in [0, 1 << 20] {
            assert_eq!(first_frame(stale, cframe as u64, &mut memory), Some(caller));
            assert_eq!(first_frame(stale, 0, &mut memory), None);
        }
    }
}
