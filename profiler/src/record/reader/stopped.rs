//! Walks the stacks of threads that are off their CPU, over their live memory.

use sampler_ebpf::records::{NativeFrame, Overflow, PythonEntry, Sample, UserContext};

use super::Reader;
use crate::ids::{Pid, Tid};
use crate::profile::health::Truncation;
use crate::record::blocked_python;
use crate::record::kernel::{Overflows, SampleRecord};
use crate::record::procfs::LiveMemory;

impl Reader {
    /// Finishes the samples from before `until_ns` that were taken as their thread left its CPU, and
    /// whose thread has not come back.
    pub fn finish_parked(&mut self, until_ns: u64) {
        let parked = self.overflows.iter().flat_map(Overflows::parked);
        let due: Vec<_> = parked.filter(|overflow| overflow.record.sample.time_ns < until_ns).collect();
        for overflow in due {
            let Overflow { user, record, .. } = &overflow;
            let mut header = record.sample;
            self.advance_to(header.time_ns);
            let walked = (user.registers.known != 0).then(|| self.walk_stopped_thread(&mut header, user)).flatten();
            if !self.overflows.as_mut().is_some_and(|overflows| overflows.claim(&overflow)) {
                continue;
            }
            let (truncation, python) = walked.unwrap_or_else(|| {
                self.frames.clear();
                (Some(Truncation::UserStackMissed), Vec::new())
            });
            self.finished_on_host += 1;
            self.accept(
                &SampleRecord { python: &python, ..SampleRecord::in_kernel(&header, &record.frames) },
                truncation,
            );
        }
    }

    /// Leaves the native frames in `self.frames`. `None` if the recording's owner may no longer see the
    /// thread. The caller must check afterwards that the thread has not run meanwhile.
    pub(super) fn walk_stopped_thread(
        &mut self,
        header: &mut Sample,
        context: &UserContext,
    ) -> Option<(Option<Truncation>, Vec<PythonEntry>)> {
        let (pid, tid) = (Pid(header.pid), Tid(header.tid));
        self.frames.clear();
        let truncation = match (context.is_64_bit, context.registers.sp()) {
            (0, _) => Some(Truncation::Not64Bit),
            // A worker that the kernel runs inside the process.
            (_, 0) => None,
            _ => self.finish_walk(header, &context.registers, &mut LiveMemory(tid)),
        };
        let (process, modules) = self.processes.sampled(pid);
        let in_interpreter =
            |frame: &NativeFrame| process.image.interpreter.is_some_and(|mapping| mapping.holds(frame.ip));
        let mut python = Vec::new();
        if truncation.is_some() || self.frames.iter().any(in_interpreter) {
            (python, header.python_end) =
                blocked_python::walk(tid, context, process, modules, self.max_depth, &mut self.code);
        }
        if !self.processes.guard.still_allows(pid, tid) {
            let code_objects = &mut self.processes.sampled(pid).0.image.code_objects.current;
            python.iter().for_each(|entry| drop(code_objects.remove(&entry.value)));
            return None;
        }
        Some((truncation, python))
    }
}
