//! Walks the Python frames of a thread that is off its CPU, over its live memory.

use bytemuck::Zeroable;
use sampler_walker::cpu::UserContext;
use sampler_walker::python::frames::{Item, Walk};
use sampler_walker::python::layout::Interpreter;
use sampler_walker::python::threads::{MAX_SEARCH_STEPS, Search, Thread};
use sampler_walker::python::{Activity, Code, Fields, PythonEntry, code};

use super::{CodeObject, Objects, PythonProcess, Runtime, identify};
use crate::access::ThreadMemory;
use crate::source::PythonEnd;

impl PythonProcess {
    /// Gives the entries, and how the walk ended.
    pub(crate) fn walk_stopped(
        &mut self,
        context: &UserContext,
        mut memory: ThreadMemory<'_>,
        max_depth: u32,
    ) -> (Vec<PythonEntry>, PythonEnd) {
        let mut entries = Vec::new();
        let Some((mapping, runtime)) = self.loaded.clone() else { return (entries, PythonEnd::Absent) };
        let interpreter = runtime.loaded_at(mapping.bias);
        let search = self.find_states(context, &interpreter, memory);
        let (mut walk, mut depth) = (Walk::zeroed(), 0);
        for (index, running) in search.found.iter().take(search.count as usize).enumerate() {
            entries.extend((index > 0).then_some(PythonEntry { value: 0, position: PythonEntry::NEXT_INTERPRETER }));
            walk.begin(&interpreter.layout, running, &mut memory);
            loop {
                let entry = match walk.next(&interpreter.layout, &mut memory) {
                    Item::End => break,
                    Item::Frame(_) if depth >= max_depth => return (entries, PythonEnd::TooDeep),
                    // Anchors could form a circle.
                    _ if entries.len() > 2 * max_depth as usize + 8 => return (entries, PythonEnd::TooDeep),
                    Item::Anchor(address) => Some(PythonEntry { value: address, position: PythonEntry::ANCHOR }),
                    Item::Frame(_) => {
                        depth += 1;
                        walk.read_code(&interpreter, &mut memory).map(|position| PythonEntry {
                            value: self.remember_code(&walk, &runtime, memory),
                            position,
                        })
                    }
                    Item::Unreadable => None,
                };
                let Some(entry) = entry else { return (entries, PythonEnd::Unreadable) };
                entries.push(entry);
            }
        }
        (entries, if search.count == 0 { PythonEnd::Absent } else { PythonEnd::Root })
    }

    /// `None` for a thread that Python does not know.
    pub(crate) fn activity_of_stopped(
        &mut self,
        context: &UserContext,
        mut memory: ThreadMemory<'_>,
    ) -> Option<Activity> {
        let interpreter = self.interpreter()?;
        let own = Some(self.find_states(context, &interpreter, memory).own).filter(|own| own.state != 0)?;
        Some(Activity::read(&interpreter, &own, context.registers.call_argument(), &mut Fields::zeroed(), &mut memory))
    }

    /// Notes every state that it passes, or walking all threads would take the square of their number.
    pub(super) fn find_states(
        &mut self,
        context: &UserContext,
        interpreter: &Interpreter,
        mut memory: ThreadMemory<'_>,
    ) -> Search {
        let mut search = Search::zeroed();
        search.thread =
            Thread { fs_base: context.fs_base, stack_low: context.registers.sp(), stack_high: context.stack_top };
        let hint = self.thread_states.get(&context.fs_base).copied().unwrap_or(0);
        if search.begin(interpreter, hint, &mut memory) {
            self.thread_states.clear();
            for _ in 0..MAX_SEARCH_STEPS {
                let state = search.next_state;
                if !search.step(&interpreter.layout, &mut memory) {
                    break;
                }
                self.thread_states.extend((state != 0).then(|| (search.last_thread_id(&interpreter.layout), state)));
            }
        }
        search
    }

    /// Gives the id of the current frame's code object.
    pub(super) fn remember_code(&mut self, walk: &Walk, runtime: &Runtime, mut memory: ThreadMemory<'_>) -> u64 {
        let (layout, mut fields) = (&runtime.layout, Fields::zeroed());
        let mut id = code::fingerprint(layout, 0, walk.code_address, &walk.code)
            ^ code::names_digest(layout, &walk.code, &mut fields, &mut memory);
        if code::had_no_file(layout, &fields) {
            id ^= code::body_digest(layout, &walk.code, &mut fields, &mut memory);
        }
        if !self.code_objects.current.contains_key(&id) {
            let record = &mut *Box::new(Code::zeroed());
            record.address = walk.code_address;
            code::describe(layout, &walk.code, record, &mut fields, &mut memory);
            walk.read_context(layout, &mut record.context, &mut memory);
            let mut object = CodeObject::new(record, runtime);
            identify(&mut object, record, &mut Objects::new(runtime, memory));
            self.code_objects.insert(id, object);
        }
        id
    }
}
