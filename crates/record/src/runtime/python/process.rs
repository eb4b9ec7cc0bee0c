//! What is known of one process's interpreter, and what must be read from it while it lives.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sampler_system::ids::{Pid, Tid};
use sampler_walker::CodeAddress;
use sampler_walker::python::code::describe_at;
use sampler_walker::python::layout::Interpreter;
use sampler_walker::python::{Code, PythonEntry};

use super::code_objects::CodeObjects;
use super::tasks::Tasks;
use super::thread_names::{SampledThread, ThreadNames};
use super::walking::ThreadStates;
use super::{CodeObject, Objects, Origin, Runtime, identify};
use crate::access::{TargetAccess, ThreadMemory};
use crate::address_space::Mapping;
use crate::source::Sample;

/// The default is for a process with no interpreter.
#[derive(Default)]
pub struct PythonProcess {
    pub(super) loaded: Option<(Mapping, Rc<Runtime>)>,
    pub(super) code_objects: CodeObjects,
    /// By code object and instruction, the index that its frame has in this window. `None` if it is not shown.
    pub(super) frame_indexes: FxHashMap<(u64, i64), Option<u32>>,
    pub(super) thread_states: ThreadStates,
    thread_names: ThreadNames,
    pub(super) tasks: Tasks,
    pub(super) origin: Option<Arc<Origin>>,
    /// Whether it has been seen to call Python functions through the trampolines of `-X perf`.
    pub(super) has_trampolines: bool,
}

impl PythonProcess {
    pub(crate) fn load(&mut self, mapping: Mapping, runtime: &Rc<Runtime>) {
        self.loaded = Some((mapping, runtime.clone()));
    }

    pub(crate) fn fork(&self) -> Self {
        Self { loaded: self.loaded.clone(), ..Self::default() }
    }

    /// That of the interpreter's machine code.
    pub(crate) fn mapping(&self) -> Option<Mapping> {
        self.loaded.as_ref().map(|(mapping, _)| *mapping)
    }

    pub(crate) fn is_free_threaded(&self) -> bool {
        self.loaded.as_ref().is_some_and(|(_, runtime)| runtime.release.free_threaded)
    }

    pub(crate) fn is_interpreter_at(&self, ip: CodeAddress) -> bool {
        self.mapping().is_some_and(|mapping| mapping.holds(ip))
    }

    pub(crate) fn interpreter(&self) -> Option<Interpreter> {
        self.loaded.as_ref().map(|(mapping, runtime)| runtime.loaded_at(mapping.bias))
    }

    /// Reads from the process what the walker could not, and what names generated code.
    pub(crate) fn add_code(&mut self, record: &mut Code, access: &dyn TargetAccess) {
        let Some((_, runtime)) = &self.loaded else { return };
        let pid = Pid(record.pid);
        let (as_sent, mut memory) = (CodeObject::new(record, runtime), ThreadMemory(access, pid.main_thread()));
        let (mut improved, mut has_read_live) = (as_sent.clone(), record.whole == 0);
        if has_read_live {
            // Untouched pages are the interpreter's own frozen modules, which never move.
            describe_at(&runtime.layout, record, &mut memory);
            if record.whole != 0 {
                improved = CodeObject::new(record, runtime);
            }
        }
        has_read_live |= identify(&mut improved, record, &mut Objects::new(runtime, memory));
        let is_allowed = has_read_live && access.still_allows(pid, pid.main_thread());
        self.code_objects.insert(record.id, if is_allowed { improved } else { as_sent });
    }

    /// For code objects that were read from a thread that may not be shown after all.
    pub(crate) fn forget_code_of(&mut self, entries: &[PythonEntry]) {
        entries.iter().for_each(|entry| drop(self.code_objects.current.remove(&entry.value)));
    }

    /// Reads the name that the sampled thread has in `threading`, unless that is known well enough.
    pub(crate) fn update_thread_name(&mut self, sample: &Sample<'_>, access: &dyn TargetAccess) {
        let Some((mapping, runtime)) = &self.loaded else { return };
        let Sample { pid, tid, time_ns, .. } = *sample;
        let thread = SampledThread { pid, tid, time_ns, runs_python: !sample.python.is_empty() };
        if self.thread_names.is_outdated(thread) {
            let mut objects = Objects::new(runtime, ThreadMemory(access, pid.main_thread()));
            let has_changed =
                self.thread_names.update(access, thread, &mut objects, runtime.loaded_at(mapping.bias).runtime);
            if has_changed && !access.still_allows(pid, pid.main_thread()) {
                self.thread_names = ThreadNames::default();
            }
        }
    }

    pub(crate) fn thread_name(&self, tid: Tid) -> Option<Arc<str>> {
        self.thread_names.get(tid).cloned()
    }

    pub(crate) fn holds_unused_code(&self) -> bool {
        self.code_objects.is_mostly_unused(self.frame_indexes.len())
    }

    pub(crate) fn next_window(&mut self, starts_code_epoch: bool) {
        self.frame_indexes = FxHashMap::default();
        self.code_objects.next_window(starts_code_epoch);
    }
}
