//! Walks the Python frames of a thread that is off its CPU, over its live memory.

use sampler_walker::cpu::UserContext;
use sampler_walker::python::frames::Walk;
use sampler_walker::python::{Activity, PythonEntry};

use super::walking::{activity_of, code_id, describe_code, walk_states};
use super::{CodeObject, Objects, PythonProcess, Runtime, identify};
use crate::access::ThreadMemory;
use crate::source::PythonEnd;

impl PythonProcess {
    /// Gives the entries, how the walk ended, and what the thread has to do with the GIL.
    pub(crate) fn walk_stopped(
        &mut self,
        context: &UserContext,
        mut memory: ThreadMemory<'_>,
        max_depth: u32,
    ) -> (Vec<PythonEntry>, PythonEnd, Activity) {
        let Some((mapping, runtime)) = self.loaded.clone() else {
            return (Vec::new(), PythonEnd::Absent, Activity::default());
        };
        let interpreter = runtime.loaded_at(mapping.bias);
        let search = self.thread_states.find(context, &interpreter, &mut memory);
        let (entries, end) = walk_states(&search, &interpreter, &mut memory, max_depth, |walk, memory| {
            let position = walk.read_code(&interpreter, memory)?;
            Some(PythonEntry { value: self.remember_code(walk, &runtime, *memory), position })
        });
        (entries, end, activity_of(&search, context, &interpreter, &mut memory))
    }

    /// Gives the id of the current frame's code object.
    pub(super) fn remember_code(&mut self, walk: &Walk, runtime: &Runtime, mut memory: ThreadMemory<'_>) -> u64 {
        let id = code_id(&runtime.layout, 0, walk, &mut memory);
        if !self.code_objects.current.contains_key(&id) {
            let record = &mut *describe_code(&runtime.layout, walk, &mut memory);
            let mut object = CodeObject::new(record, runtime);
            identify(&mut object, record, &mut Objects::new(runtime, memory));
            self.code_objects.insert(id, object);
        }
        id
    }
}
