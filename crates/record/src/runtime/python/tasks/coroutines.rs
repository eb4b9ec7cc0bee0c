//! Follows a task's frames: down through what each coroutine awaits, or along its thread's stack while it runs.

use sampler_walker::memory::Memory;
use sampler_walker::python::frames::TAG_BITS;

use super::futures::{Kind, Shapes};
use crate::runtime::python::layout::{CoroutineFrame, StackTop, TaskLayout, link};
use crate::runtime::python::{Object, Objects};

/// A frame's code object and instruction, as the frame has them.
pub type Place = (u64, u64);

/// How many of a frame's variables and values are searched for a task group.
const MOST_SLOTS: u16 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Frame {
    pub address: Object,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Created,
    Suspended,
    Executing,
    Finished,
}

pub struct Frames<'a, 'b, M> {
    pub objects: &'a mut Objects<'b, M>,
    pub at: &'a TaskLayout,
}

impl<M: Memory> Frames<'_, '_, M> {
    /// The frame of a coroutine or generator.
    pub fn of(&mut self, coroutine: Object) -> Option<(Object, State)> {
        let (frame, holder) = match self.at.coroutine_frame {
            CoroutineFrame::Inline(offset) => (coroutine.at(offset), coroutine),
            CoroutineFrame::Pointer(offset) => match self.objects.pointer(coroutine, offset) {
                Some(frame) => (frame, frame),
                None => return Some((coroutine, State::Finished)),
            },
        };
        let state = match self.objects.field(holder, self.at.frame_state)? as i8 {
            state if state <= self.at.state_created => State::Created,
            state if state < self.at.state_executing => State::Suspended,
            state if state == self.at.state_executing => State::Executing,
            _ => State::Finished,
        };
        Some((frame, state))
    }

    pub fn frame(&mut self, address: Object) -> Option<Frame> {
        let layout = &self.objects.runtime.layout;
        let instruction_bits = if layout.code_bytecode == 0 { u32::MAX.into() } else { u64::MAX };
        let code = self.objects.field(address, layout.frame_code)?;
        Some(Frame {
            address,
            place: (code, self.objects.field(address, layout.frame_instruction)? & instruction_bits),
        })
    }

    /// Root first, and at most `most` frames. Fails at a part that is not suspended.
    pub fn add_awaited(
        &mut self,
        root: Object,
        shapes: &mut Shapes,
        most: usize,
        frames: &mut Vec<Frame>,
    ) -> Option<()> {
        let mut next = Some(root);
        while let Some(coroutine) = next.filter(|_| frames.len() < most) {
            let (address, State::Suspended) = self.of(coroutine)? else { return None };
            frames.push(self.frame(address)?);
            // From 3.15 another value may lie on top of what it awaits.
            let top = self.stack_top(address)?;
            let values = [8, 16].map(|bytes| self.reference(Object(top.wrapping_sub(bytes))));
            let is_marker = values[0].is_none();
            next = values[usize::from(is_marker)].and_then(|awaited| self.steppable(awaited, shapes));
            if next.is_none() && shapes.kind(self.objects, coroutine) == Kind::Generator {
                // A wrapper that steps a coroutine by hand, as `sampler.trace` does, has it as its argument.
                let argument = self.local(address, 0).and_then(|argument| self.steppable(argument, shapes));
                let is_below =
                    |(inner, state)| state == State::Suspended && frames.iter().all(|frame| frame.address != inner);
                next = argument.filter(|&inner| self.of(inner).is_some_and(is_below));
            }
        }
        Some(())
    }

    /// The frames of a thread from `root` on, root first. `None` unless that is among its innermost `most`.
    pub fn running_below(&mut self, thread: Object, root: Object, most: usize) -> Option<Vec<Frame>> {
        let layout = &self.objects.runtime.layout;
        let mut address = match layout.thread_frame {
            0 => self.objects.pointer(thread, layout.thread_cframe).map(|cframe| cframe.at(layout.cframe_frame))?,
            offset => thread.at(offset),
        };
        let mut frames = Vec::new();
        for _ in 0..most {
            let frame = self.objects.pointer(address, 0u8)?;
            let is_entry = layout.link == link::ENTRY_FRAME
                && self.objects.field(frame, layout.frame_owner)? & 0xff >= layout.entry_owner.into();
            if !is_entry {
                frames.push(self.frame(frame)?);
            }
            if frame == root {
                frames.reverse();
                return Some(frames);
            }
            address = frame.at(layout.frame_previous);
        }
        None
    }

    /// Only the slots that are in use count. Beyond them lie stale values, and then the frame's neighbours on the heap.
    pub fn has_group(&mut self, frame: Frame, group: Object, shapes: &mut Shapes) -> Option<bool> {
        let variables = self.variable_count(Object(frame.place.0 & !TAG_BITS))?;
        let first = frame.address.at(self.objects.runtime.layout.frame_locals);
        // A frame that runs may keep the depth of its stack in a register.
        let in_use = u16::try_from(self.stack_top(frame.address)?.wrapping_sub(first.0) / 8).ok();
        let in_use = in_use.filter(|slots| (variables..=MOST_SLOTS).contains(slots)).unwrap_or(variables);
        // An inner function moves the group into a cell, and `async with` leaves its `__aexit__` on the stack.
        Some((0..in_use).any(|slot| {
            let value = self.local(frame.address, slot);
            value.is_some_and(|value| value == group || self.content(value, shapes) == Some(group))
        }))
    }

    fn variable_count(&mut self, code: Object) -> Option<u16> {
        let lists = self.objects.runtime.objects.code_variable_names.into_iter().filter(|&offset| offset != 0);
        let mut count = 0;
        for offset in lists {
            let names = self.objects.pointer(code, offset)?;
            count += self.objects.field(names, self.objects.runtime.layout.object_size)?.min(MOST_SLOTS.into()) as u16;
        }
        Some(count.min(MOST_SLOTS))
    }

    /// What a cell holds, or what a method is bound to.
    fn content(&mut self, object: Object, shapes: &mut Shapes) -> Option<Object> {
        match shapes.kind(self.objects, object) {
            Kind::Cell => self.objects.pointer(object, self.objects.runtime.objects.header_bytes),
            Kind::Method => self.objects.pointer(object, self.objects.runtime.objects.method_self),
            _ => None,
        }
    }

    /// One of a frame's variables, or after those, of the values on its stack.
    pub fn local(&mut self, frame: Object, index: u16) -> Option<Object> {
        self.reference(frame.at(self.objects.runtime.layout.frame_locals + 8 * index))
    }

    /// `None` for an empty slot, and for a number that is stored in place of a pointer.
    fn reference(&mut self, slot: Object) -> Option<Object> {
        let word = self.objects.field(slot, 0u8)?;
        (word & 3 != 3 && word > TAG_BITS).then_some(Object(word & !TAG_BITS))
    }

    fn stack_top(&mut self, frame: Object) -> Option<u64> {
        let (base, count) = match self.at.stack_top {
            StackTop::Pointer(offset) => return self.objects.field(frame, offset),
            StackTop::Index(offset) => (frame.at(self.objects.runtime.layout.frame_locals), offset),
            StackTop::Depth { base, depth } => (self.objects.pointer(frame, base)?, depth),
        };
        Some(base.0.wrapping_add(8 * u64::from(self.objects.field(frame, count)? as u32)))
    }

    /// The coroutine or generator that awaiting `object` runs.
    fn steppable(&mut self, mut object: Object, shapes: &mut Shapes) -> Option<Object> {
        const MOST_WRAPPERS: usize = 4;
        for _ in 0..MOST_WRAPPERS {
            match shapes.kind(self.objects, object) {
                Kind::Coroutine | Kind::Generator => return Some(object),
                Kind::Wrapper => object = self.objects.pointer(object, self.objects.runtime.objects.header_bytes)?,
                _ => break,
            }
        }
        None
    }
}
