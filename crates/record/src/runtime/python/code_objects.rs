//! A process's Python code objects, by their ids.
//!
//! A source sends each one only once, so the recorder cannot forget one by itself. Instead it starts
//! a new epoch, in which every id differs, and those still in use are sent again.

use rustc_hash::FxHashMap;
use sampler_walker::python::PythonEntry;

use super::CodeObject;

#[derive(Default)]
pub struct CodeObjects {
    pub current: FxHashMap<u64, CodeObject>,
    /// The code objects of the epoch before, for the samples that were on their way when it ended.
    earlier: FxHashMap<u64, CodeObject>,
    /// False for most processes, which then need no lookup for each frame.
    may_have_compiled: bool,
}

impl CodeObjects {
    pub fn get(&self, id: u64) -> Option<&CodeObject> {
        self.current.get(&id).or_else(|| self.earlier.get(&id))
    }

    pub fn insert(&mut self, id: u64, code: CodeObject) {
        self.may_have_compiled |= code.is_compiled(-1);
        self.current.insert(id, code);
    }

    /// Whether native code pushed this frame.
    pub fn is_compiled(&self, frame: &PythonEntry) -> bool {
        self.may_have_compiled && self.get(frame.value).is_some_and(|code| code.is_compiled(frame.position))
    }

    /// Whether it holds many more code objects than the last window can have used.
    pub(super) fn is_mostly_unused(&self, most_used: usize) -> bool {
        const FEW: usize = 1024;
        self.current.len() > FEW + 2 * most_used
    }

    pub(super) fn next_window(&mut self, starts_epoch: bool) {
        self.earlier = if starts_epoch { std::mem::take(&mut self.current) } else { FxHashMap::default() };
    }
}
