//! Checks a finished native walk against what only the host knows.

use super::Reader;
use crate::ids::{Pid, Tid};
use crate::profile::health::Truncation;
use crate::record::kernel::SampleRecord;
use crate::record::procfs::LiveMemory;

impl Reader {
    /// Gives the reason why the frames in `self.frames` are not the whole stack, if there is one.
    pub(super) fn review(
        &mut self,
        sample: &SampleRecord<'_>,
        mut truncation: Option<Truncation>,
    ) -> Option<Truncation> {
        let (pid, tid) = (Pid(sample.header.pid), Tid(sample.header.tid));
        let (process, modules) = self.processes.sampled(pid);
        let (mut has_read_live, mut is_stale) = (false, false);
        if process.image.has_generated_code {
            process.follow_generated_code(sample.header.time_ns, modules);
            let image = &mut process.image;
            for (index, frame) in self.frames.iter().enumerate() {
                // The kernel may have walked by a file's rules just after its code was moved.
                if image.moved_code.prove(frame.ip, &mut image.space, modules, LiveMemory(tid)) {
                    (has_read_live, is_stale) = (true, true);
                }
                if index < sample.native.len()
                    && let Some(pair) = self.frames[index..].first_chunk()
                    && let Some(mapping) = image.space.find(frame.ip).filter(|mapping| mapping.is_generated)
                    && !image.frameless.is_cleared(frame.ip)
                {
                    has_read_live = true;
                    if image.frameless.hides_a_caller(pair, mapping, LiveMemory(tid)) {
                        self.frames.truncate(index + 1);
                        (truncation, is_stale) = (Some(Truncation::FramelessCode), true);
                        break;
                    }
                }
            }
        }
        let is_on_scheduler_stack = self.frames.last().is_some_and(|root| {
            process.image.space.find(root.ip).is_some_and(|mapping| {
                let table = modules[mapping.module].table.as_ref();
                table.is_some_and(|table| table.hides_goroutine(mapping.file_address(root.ip.for_lookup())))
            })
        });
        if is_stale {
            self.processes.mark_stale(pid, false);
        }
        if has_read_live && !self.processes.guard.still_allows(pid, tid) {
            let (process, modules) = self.processes.sampled(pid);
            process.forget_live_code(modules);
            self.frames.clear();
            return Some(Truncation::UnknownCode);
        }
        truncation.or(is_on_scheduler_stack.then_some(Truncation::GoroutineLeft))
    }
}
