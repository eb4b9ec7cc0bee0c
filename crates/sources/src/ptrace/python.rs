//! Walks a thread's Python frames in two passes, so that it stays stopped only for what can change.

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;
use sampler_record::runtime::python::walking::{ThreadStates, activity_of, code_id, describe_code, walk_states};
use sampler_record::source::PythonEnd;
use sampler_system::ids::Pid;
use sampler_walker::cpu::UserContext;
use sampler_walker::python::layout::Interpreter;
use sampler_walker::python::threads::Search;
use sampler_walker::python::{Activity, PythonEntry};

use super::snapshot::Snapshot;
use crate::relay::{Queue, Report};

/// The frames are in the snapshot, and their code objects are yet to be read.
pub struct Frames {
    interpreter: Interpreter,
    search: Search,
    pub activity: Activity,
}

/// The code objects of a process that the recorder has been given.
#[derive(Default)]
pub struct SentCode {
    epoch: u64,
    ids: FxHashSet<u64>,
}

impl Frames {
    pub fn copy(
        interpreter: Interpreter,
        states: &mut ThreadStates,
        context: &UserContext,
        snapshot: &mut Snapshot,
        max_depth: u32,
    ) -> Self {
        let search = states.find(context, &interpreter, snapshot);
        walk_states(&search, &interpreter, snapshot, max_depth, |_, _| Some(PythonEntry { value: 0, position: 0 }));
        Self { interpreter, search, activity: activity_of(&search, context, &interpreter, snapshot) }
    }

    pub fn finish(
        &self,
        snapshot: &mut Snapshot,
        max_depth: u32,
        (pid, sent): (Pid, &mut SentCode),
        queue: &Queue,
    ) -> (Vec<PythonEntry>, PythonEnd) {
        let (layout, epoch) = (&self.interpreter.layout, queue.code_epoch.load(Relaxed));
        if sent.epoch != epoch {
            *sent = SentCode { epoch, ..SentCode::default() };
        }
        walk_states(&self.search, &self.interpreter, snapshot, max_depth, |walk, snapshot| {
            let position = walk.read_code(&self.interpreter, snapshot)?;
            let id = code_id(layout, epoch, walk, snapshot);
            if !sent.ids.contains(&id) {
                let mut code = describe_code(layout, walk, snapshot);
                // It has been freed since the stop, or its process has ended.
                if code.whole == 0 {
                    return None;
                }
                (code.pid, code.id) = (pid.0, id);
                sent.ids.insert(id);
                queue.add(Report::Code(code));
            }
            Some(PythonEntry { value: id, position })
        })
    }
}
