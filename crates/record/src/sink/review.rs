//! Checks a finished native walk against what only the recorder knows.

use super::Sink;
use crate::access::ThreadMemory;
use crate::health::Truncation;
use crate::source::Sample;

impl Sink {
    /// Gives the reason why the frames in `self.frames` are not the whole stack, if there is one.
    pub(super) fn review(&mut self, sample: &Sample<'_>, mut truncation: Option<Truncation>) -> Option<Truncation> {
        let (pid, tid) = (sample.pid, sample.tid);
        let (process, modules) = self.processes.sampled(pid);
        let (mut has_read_live, mut is_stale) = (false, false);
        if process.image.has_generated_code {
            process.follow_generated_code(sample.time_ns, modules);
            let image = &mut process.image;
            for (index, frame) in self.frames.iter().enumerate() {
                // The source may have walked by a file's rules just after its code was moved.
                if image.moved_code.prove(frame.ip, &mut image.space, modules, ThreadMemory(&*self.access, tid)) {
                    (has_read_live, is_stale) = (true, true);
                }
                if index < sample.native.len()
                    && let Some(pair) = self.frames[index..].first_chunk()
                    && let Some(mapping) = image.space.find(frame.ip).filter(|mapping| mapping.is_generated)
                    && !image.frameless.is_cleared(frame.ip)
                {
                    has_read_live = true;
                    if image.frameless.hides_a_caller(pair, mapping, ThreadMemory(&*self.access, tid)) {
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
        if has_read_live && !self.access.still_allows(pid, tid) {
            let (process, modules) = self.processes.sampled(pid);
            process.forget_live_code(modules);
            self.frames.clear();
            return Some(Truncation::UnknownCode);
        }
        truncation.or(is_on_scheduler_stack.then_some(Truncation::GoroutineLeft))
    }
}
