//! Drives the walker in user space, over the memory of a thread that does not run or over a copy of it.

use std::collections::BTreeMap;

use bytemuck::Zeroable;
use sampler_walker::cpu::{UserContext, is_descriptor_of};
use sampler_walker::memory::Memory;
use sampler_walker::python::digests::Digests;
use sampler_walker::python::frames::{Item, Walk};
use sampler_walker::python::layout::{Interpreter, Layout};
use sampler_walker::python::threads::{MAX_SEARCH_STEPS, Search, Thread};
use sampler_walker::python::{Activity, Code, Fields, PythonEntry, code};

use super::thread_ids::own_ids_at;
use crate::source::PythonEnd;

/// The thread state that each thread of a process last had, by the address of its descriptor.
#[derive(Default)]
pub struct ThreadStates(BTreeMap<u64, u64>);

impl ThreadStates {
    /// Notes every state that it passes, or walking all threads would take the square of their number.
    pub fn find(&mut self, context: &UserContext, interpreter: &Interpreter, memory: &mut impl Memory) -> Search {
        let mut search = Search::zeroed();
        search.thread = Thread {
            thread_pointer: context.thread_pointer,
            stack_low: context.registers.sp(),
            stack_high: context.stack_top,
        };
        let nearest = self.0.range(..=context.thread_pointer).next_back();
        let hint = nearest.filter(|own| is_descriptor_of(*own.0, context.thread_pointer)).map_or(0, |own| *own.1);
        if search.begin(interpreter, hint, memory) {
            self.0.clear();
            for _ in 0..MAX_SEARCH_STEPS {
                let state = search.next_state;
                if !search.step(&interpreter.layout, memory) {
                    break;
                }
                self.0.extend((state != 0).then(|| (search.last_thread_id(&interpreter.layout), state)));
            }
        }
        search
    }

    /// Those of the threads that Python knows now.
    pub fn all_descriptors(&mut self, interpreter: &Interpreter, memory: &mut impl Memory) -> Vec<u64> {
        // A search that finds nothing notes every thread.
        self.find(&UserContext::zeroed(), interpreter, memory);
        self.0.keys().copied().collect()
    }

    /// For a thread whose registers cannot all be had. `own_id` is its id in its own PID namespace.
    pub fn descriptor_of(
        &mut self,
        own_id: u32,
        sp: u64,
        python: &Interpreter,
        memory: &mut impl Memory,
    ) -> Option<u64> {
        let is_own = |address, memory: &mut _| own_ids_at(address, memory).any(|id| id == own_id);
        // But for the main thread's, a descriptor lies just above its stack.
        let nearest = self.0.range(sp..).next().map(|(&address, _)| address);
        nearest
            .filter(|&address| is_own(address, memory))
            .or_else(|| self.all_descriptors(python, memory).into_iter().find(|&address| is_own(address, memory)))
    }
}

/// Gives the entries, and how the walk ended. `entry_of` makes the entry of the walk's current frame.
pub fn walk_states<M: Memory>(
    search: &Search,
    interpreter: &Interpreter,
    memory: &mut M,
    max_depth: u32,
    mut entry_of: impl FnMut(&mut Walk, &mut M) -> Option<PythonEntry>,
) -> (Vec<PythonEntry>, PythonEnd) {
    let (mut entries, mut walk, mut depth) = (Vec::new(), Walk::zeroed(), 0);
    for (index, running) in search.found.iter().take(search.count as usize).enumerate() {
        entries.extend((index > 0).then_some(PythonEntry { value: 0, position: PythonEntry::NEXT_INTERPRETER }));
        walk.begin(&interpreter.layout, running, memory);
        loop {
            let entry = match walk.next(&interpreter.layout, memory) {
                Item::End => break,
                Item::Frame(_) if depth >= max_depth => return (entries, PythonEnd::TooDeep),
                // Anchors could form a circle.
                _ if entries.len() > 2 * max_depth as usize + 8 => return (entries, PythonEnd::TooDeep),
                Item::Anchor(address) => Some(PythonEntry { value: address, position: PythonEntry::ANCHOR }),
                Item::Frame(_) => {
                    depth += 1;
                    entry_of(&mut walk, memory)
                }
                Item::Unreadable => None,
            };
            if entry.is_none() && !walk.pass_over_starting_frame(&interpreter.layout, memory) {
                return (entries, PythonEnd::Unreadable);
            }
            entries.extend(entry);
        }
    }
    (entries, if search.count == 0 { PythonEnd::Absent } else { PythonEnd::Root })
}

pub fn activity_of(search: &Search, context: &UserContext, python: &Interpreter, memory: &mut impl Memory) -> Activity {
    if search.own.state == 0 {
        return Activity::default();
    }
    Activity::read(python, &search.own, context.registers.call_argument(), &mut Fields::zeroed(), memory)
}

/// That of the code object which the walk has just read.
pub fn code_id(layout: &Layout, salt: u64, walk: &Walk, memory: &mut impl Memory) -> u64 {
    code::fingerprint(layout, salt, walk.code_address, &walk.code)
        ^ Digests::zeroed().of(layout, &walk.code, &mut Fields::zeroed(), memory)
}

pub fn describe_code(layout: &Layout, walk: &Walk, memory: &mut impl Memory) -> Box<Code> {
    let mut record = Box::new(Code::zeroed());
    record.address = walk.code_address;
    code::describe(layout, &walk.code, &mut record, &mut Fields::zeroed(), memory);
    walk.read_context(layout, &mut record.context, memory);
    record
}
