//! What the reader must fetch from a Python process while it lives: names of code and of threads.

use sampler_ebpf::python::code::describe_at;

use super::Reader;
use crate::ids::{Pid, Tid};
use crate::python::{self, CodeObject, Objects};
use crate::record::kernel::SampleRecord;
use crate::record::procfs::LiveMemory;
use crate::record::target::SampledThread;

impl Reader {
    pub(super) fn read_code(&mut self, bytes: &[u8]) {
        let Some(start) = bytemuck::bytes_of_mut(&mut *self.code).get_mut(..bytes.len()) else { return };
        start.copy_from_slice(bytes);
        self.advance_to(self.code.time_ns);
        let pid = Pid(self.code.pid);
        let (process, modules) = self.processes.sampled(pid);
        let Some(runtime) = process.runtime(modules) else { return };
        let (as_sent, mut memory) = (CodeObject::new(&self.code, runtime), LiveMemory(pid.main_thread()));
        let (mut improved, mut has_read_live) = (as_sent.clone(), self.code.whole == 0);
        if has_read_live {
            // Untouched pages are the interpreter's own frozen modules, which never move.
            describe_at(&runtime.layout, &mut self.code, &mut memory);
            if self.code.whole != 0 {
                improved = CodeObject::new(&self.code, runtime);
            }
        }
        has_read_live |= python::identify(&mut improved, &self.code, &mut Objects::new(runtime, memory));
        let is_allowed = has_read_live && self.processes.guard.still_allows(pid, pid.main_thread());
        let code_objects = &mut self.processes.sampled(pid).0.image.code_objects;
        code_objects.insert(self.code.id, if is_allowed { improved } else { as_sent });
    }

    pub(super) fn read_thread_name(&mut self, sample: &SampleRecord<'_>) {
        let (pid, tid, time_ns) = (Pid(sample.header.pid), Tid(sample.header.tid), sample.header.time_ns);
        let (process, modules) = self.processes.sampled(pid);
        let Some((runtime, mapping)) = process.runtime(modules).zip(process.image.interpreter) else { return };
        let thread = SampledThread { pid, tid, time_ns, runs_python: !sample.python.is_empty() };
        let names = &mut process.image.thread_names;
        if names.is_outdated(thread) {
            let mut objects = Objects::new(runtime, LiveMemory(pid.main_thread()));
            let has_changed = names.update(thread, &mut objects, runtime.loaded_at(mapping.bias).runtime);
            if has_changed && !self.processes.guard.still_allows(pid, pid.main_thread()) {
                self.processes.sampled(pid).0.image.thread_names = Default::default();
            }
        }
    }
}
