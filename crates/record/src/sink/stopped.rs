//! Walks the stacks of threads that are off their CPU, over their live memory.

use sampler_walker::cpu::UserContext;
use sampler_walker::python::{Activity, PythonEntry};

use super::Sink;
use crate::access::ThreadMemory;
use crate::health::Truncation;
use crate::source::{PythonEnd, Sample, SampleKind};

struct Walked {
    truncation: Option<Truncation>,
    python: Vec<PythonEntry>,
    python_end: PythonEnd,
    python_activity: Activity,
}

impl Sink {
    /// Adds a sample that has only kernel frames so far, of a thread that is not running. `context` is `None` if its
    /// registers are not known.
    ///
    /// Had the thread run during the walk, the frames might be of two different stacks. So `has_stayed` is asked
    /// afterwards, and if it says no, nothing is added. Says whether the sample was added.
    pub fn add_stopped_thread(
        &mut self,
        sample: &Sample<'_>,
        context: Option<&UserContext>,
        has_stayed: impl FnOnce() -> bool,
    ) -> bool {
        let walked = context.and_then(|context| self.walk_stopped_thread(sample, context));
        let is_wait = sample.kind() == SampleKind::Wait;
        // A wait that was not walked is still counted when it ends.
        if (is_wait && walked.is_none()) || !has_stayed() {
            return false;
        }
        let Walked { truncation, python, python_end, python_activity } = walked.unwrap_or_else(|| {
            self.frames.clear();
            Walked {
                truncation: Some(Truncation::UserStackMissed),
                python: Vec::new(),
                python_end: sample.python_end,
                python_activity: Activity::default(),
            }
        });
        self.counts.unwound_in_user_space += 1;
        self.counts.more_waits += i64::from(is_wait);
        self.count_and_weigh(&Sample { python: &python, python_end, python_activity, ..*sample }, truncation);
        true
    }

    /// Leaves the native frames in `self.frames`. `None` if the recording's owner may no longer see the thread.
    fn walk_stopped_thread(&mut self, sample: &Sample<'_>, context: &UserContext) -> Option<Walked> {
        let access = self.access.clone();
        let mut memory = ThreadMemory(&*access, sample.tid);
        self.frames.clear();
        let truncation = match (context.is_64_bit, context.registers.sp()) {
            (0, _) => Some(Truncation::Not64Bit),
            // A worker that the kernel runs inside the process has no user stack.
            (_, 0) => None,
            _ => self.unwind(sample, &context.registers, &mut memory),
        };
        let interpreter = &mut self.processes.sampled(sample.pid).0.image.python;
        let (mut python, mut python_end, mut python_activity) = (Vec::new(), sample.python_end, Activity::default());
        if truncation.is_some() || self.frames.iter().any(|frame| interpreter.is_interpreter_at(frame.ip)) {
            (python, python_end, python_activity) = interpreter.walk_stopped(context, memory, self.max_depth);
        }
        if !access.still_allows(sample.pid, sample.tid) {
            interpreter.forget_code_of(&python);
            return None;
        }
        Some(Walked { truncation, python, python_end, python_activity })
    }
}
