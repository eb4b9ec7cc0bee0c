//! Finds the sampled thread's states: one for each interpreter that it is inside.
//!
//! A state's `thread_id` is `pthread_self()`, which the thread pointer leads to. That
//! holds whether or not the thread has the GIL.

use bytemuck::{Pod, Zeroable};

use super::Fields;
use super::layout::{Interpreter, Layout};
use crate::cpu::is_descriptor_of;
use crate::memory::Memory;

pub const MAX_STATES: usize = 4;
/// Bounds the search, in threads and interpreters.
pub const MAX_SEARCH_STEPS: u32 = 1 << 14;
/// More than the evaluation loop takes of the C stack in an optimized build.
const EVALUATION_FRAME_BYTES: u64 = 512;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Thread {
    pub thread_pointer: u64,
    /// The used part of the thread's C stack. Empty when its top is not known.
    pub stack_low: u64,
    pub stack_high: u64,
}

/// A thread state that is running Python code.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Running {
    pub state: u64,
    pub frame: u64,
    pub cframe: u64,
    /// The same if `frame` may be stale, and otherwise 0. In 3.11 and 3.12, the evaluation loop makes its `cframe` the
    /// current one a few instructions before it stores its frame there.
    pub starting_cframe: u64,
}

/// The state that runs the thread's innermost frame, or else any of its states. Zero if it has none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Own {
    pub state: u64,
    pub interpreter: u64,
    pub context_version: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Search {
    pub thread: Thread,
    pub own: Own,
    next_interpreter: u64,
    /// The state that the next step examines, or 0 if it moves on to another interpreter.
    pub next_state: u64,
    pub count: u64,
    pub found: [Running; MAX_STATES],
    fields: Fields,
}

impl Search {
    /// Starts a search, trying the state `hint` first. True if steps are needed.
    #[inline(always)]
    pub fn begin(&mut self, interpreter: &Interpreter, hint: u64, memory: &mut impl Memory) -> bool {
        let layout = &interpreter.layout;
        (self.count, self.own.state) = (0, 0);
        let list = interpreter.runtime.wrapping_add(layout.runtime_interpreters.into());
        if !self.fields.load(memory, list, 16) {
            return false;
        }
        let (newest, main) = (self.fields.at(0), self.fields.at(8));
        if hint != 0 && newest == main {
            self.examine(layout, hint, memory);
        }
        self.next_interpreter = newest;
        self.next_state = 0;
        self.count == 0
    }

    /// Looks at one interpreter or state. False when there are no more.
    #[inline(always)]
    pub fn step(&mut self, layout: &Layout, memory: &mut impl Memory) -> bool {
        if self.next_state != 0 {
            self.examine(layout, self.next_state, memory);
            return true;
        }
        let interpreter = self.next_interpreter;
        if interpreter == 0 {
            return false;
        }
        self.next_state = memory.word(interpreter.wrapping_add(layout.interpreter_threads.into())).unwrap_or(0);
        self.next_interpreter = memory.word(interpreter.wrapping_add(layout.interpreter_next.into())).unwrap_or(0);
        true
    }

    /// The thread of the state that was examined last.
    pub fn last_thread_id(&self, layout: &Layout) -> u64 {
        self.fields.at(layout.thread_id)
    }

    #[inline(always)]
    fn examine(&mut self, layout: &Layout, state: u64, memory: &mut impl Memory) {
        self.next_state = 0;
        if !self.fields.load(memory, state, layout.thread_bytes) {
            return;
        }
        self.next_state = self.fields.at(layout.thread_next);
        let cframe = if layout.thread_cframe == 0 { 0 } else { self.fields.at(layout.thread_cframe) };
        // Before 3.13 a subinterpreter runs on the state of whichever thread created it.
        let on_this_stack = self.thread.stack_low <= cframe && cframe < self.thread.stack_high;
        if !is_descriptor_of(self.fields.at(layout.thread_id), self.thread.thread_pointer) && !on_this_stack {
            return;
        }
        let (frame, may_be_starting) = if layout.thread_frame == 0 {
            let frame = memory.word(cframe.wrapping_add(layout.cframe_frame.into())).unwrap_or(0);
            (frame, cframe.wrapping_sub(self.thread.stack_low) < EVALUATION_FRAME_BYTES)
        } else {
            (self.fields.at(layout.thread_frame), false)
        };
        if self.count == 0 {
            self.own = Own {
                state,
                interpreter: self.fields.at(layout.thread_interpreter),
                context_version: self.fields.at(layout.thread_context_version),
            };
        }
        if (frame != 0 || may_be_starting)
            && let Some(slot) = self.found.get_mut(self.count as usize)
        {
            *slot = Running { state, frame, cframe, starting_cframe: if may_be_starting { cframe } else { 0 } };
            self.count = self.count.wrapping_add(1);
        }
    }
}
