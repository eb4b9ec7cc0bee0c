//! Walks a thread's Python frames in two passes, so that it stays stopped only for what can change.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Zeroable;
use rustc_hash::FxHashSet;
use sampler_record::runtime::python::walking::{activity_of, code_id, describe_code, walk_states};
use sampler_record::source::PythonEnd;
use sampler_system::ids::Pid;
use sampler_walker::cpu::UserContext;
use sampler_walker::python::frames::Walk;
use sampler_walker::python::layout::Interpreter;
use sampler_walker::python::threads::Search;
use sampler_walker::python::{Activity, PythonEntry};

use super::snapshot::Snapshot;
use crate::relay::{Queue, Report};

/// The frames are in the snapshot, and most of their code objects are yet to be read.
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
    addresses: FxHashSet<u64>,
}

/// Makes the entries of frames, and sends the code objects that they need.
pub struct CodeSender<'a> {
    pub pid: Pid,
    pub sent: &'a mut SentCode,
    pub queue: &'a Queue,
}

impl Frames {
    /// New code is read at once, since that of a module or a class may be freed a moment later.
    pub fn copy(
        interpreter: Interpreter,
        search: Search,
        context: &UserContext,
        snapshot: &mut Snapshot,
        max_depth: u32,
        mut sender: CodeSender<'_>,
    ) -> Self {
        walk_states(&search, &interpreter, snapshot, max_depth, |walk, snapshot| {
            let is_known = sender.sent.addresses.contains(&walk.code_address);
            if is_known { Some(PythonEntry::zeroed()) } else { sender.entry_of(walk, &interpreter, snapshot) }
        });
        Self { interpreter, search, activity: activity_of(&search, context, &interpreter, snapshot) }
    }

    pub fn finish(
        &self,
        snapshot: &mut Snapshot,
        max_depth: u32,
        mut sender: CodeSender<'_>,
    ) -> (Vec<PythonEntry>, PythonEnd) {
        walk_states(&self.search, &self.interpreter, snapshot, max_depth, |walk, snapshot| {
            sender.entry_of(walk, &self.interpreter, snapshot)
        })
    }
}

impl CodeSender<'_> {
    /// `None` if the code has been freed since the stop, or its process has ended.
    fn entry_of(&mut self, walk: &mut Walk, interpreter: &Interpreter, snapshot: &mut Snapshot) -> Option<PythonEntry> {
        let (layout, epoch) = (&interpreter.layout, self.queue.code_epoch.load(Relaxed));
        if self.sent.epoch != epoch {
            *self.sent = SentCode { epoch, ..SentCode::default() };
        }
        let position = walk.read_code(interpreter, snapshot)?;
        let id = code_id(layout, epoch, walk, snapshot);
        if !self.sent.ids.contains(&id) {
            let mut code = Some(describe_code(layout, walk, snapshot)).filter(|code| code.whole != 0)?;
            (code.pid, code.id) = (self.pid.0, id);
            self.sent.ids.insert(id);
            self.sent.addresses.insert(walk.code_address);
            self.queue.add(Report::Code(code));
        }
        Some(PythonEntry { value: id, position })
    }
}
