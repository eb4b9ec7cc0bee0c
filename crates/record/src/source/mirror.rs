//! How a source that walks stacks by itself gets a copy of the recorder's unwind rules and mappings.

use std::ops::Range;

use rustc_hash::FxHashSet;
use sampler_symbolize::unwind::Row;
use sampler_system::ids::Pid;
use sampler_walker::cpu::Rule;
use sampler_walker::python::layout::Interpreter;

use crate::address_space::ModuleId;

/// The recorder owns the rules, so a mirror may drop any of them. Its source then delivers the samples that
/// needed them unfinished, and is given them again. The defaults keep nothing.
pub trait Mirror: Send {
    /// Makes room for a module's table. False if there is none.
    fn add_table(&mut self, _module: ModuleId, _chunk_count: u32) -> bool {
        false
    }

    fn has_chunk(&self, _module: ModuleId, _chunk: u32) -> bool {
        false
    }

    fn add_chunk(&mut self, _module: ModuleId, _chunk: u32, _rows: &[Row]) {}

    /// A rule for one address that has no unwind data. `offset` is from the start of the module's table.
    fn add_inferred_rule(&mut self, _module: ModuleId, _offset: u64, _rule: Rule) {}

    /// Replaces a process's mappings, and gives a number for [`Mirror::still_has_space`].
    fn set_space(&mut self, _pid: Pid, _space: &WalkableSpace, _as_of_ns: u64) -> u64 {
        0
    }

    fn still_has_space(&self, _number: u64) -> bool {
        true
    }

    /// The process has ended.
    fn forget(&mut self, _pid: Pid) {}

    /// Frees the tables of all other modules.
    fn keep_only(&mut self, _modules: &FxHashSet<ModuleId>) {}

    /// Whether something found no room since the last [`Mirror::keep_only`].
    fn has_overflowed(&self) -> bool {
        false
    }

    /// Changes whenever it is given something new.
    fn version(&self) -> u64 {
        0
    }
}

/// For a source that leaves all unwinding to the recorder.
pub struct NoMirror;

impl Mirror for NoMirror {}

/// What a source needs to walk one process's stacks.
#[derive(Clone, PartialEq)]
pub struct WalkableSpace {
    /// In order.
    pub ranges: Vec<WalkableRange>,
    pub interpreter: Option<Interpreter>,
}

#[derive(Clone, PartialEq)]
pub struct WalkableRange {
    pub addresses: Range<u64>,
    /// The module, and the runtime address at which its table starts. `None` for code that keeps frame pointers.
    pub table: Option<(ModuleId, u64)>,
}
