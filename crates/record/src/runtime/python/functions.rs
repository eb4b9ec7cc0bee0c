//! The Python functions that a recording has met, and the names that keep them apart.

use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sampler_profile::intern::Interner;
use sampler_profile::{Function, Language};
use sampler_symbolize::binary::Root;
use sampler_system::ids::Pid;
use sampler_system::procfs;

use super::CodeObject;
use crate::access::TargetAccess;

/// Where a Python process finds its source files, and since when it can have read them.
pub struct Origin {
    pub root: Option<Arc<Root>>,
    pub working_folder: Option<PathBuf>,
    pub started: Option<SystemTime>,
}

impl Origin {
    /// `loaded_ns` is when the interpreter was mapped, or 0 if that was before the recording.
    pub fn of(access: &dyn TargetAccess, pid: Pid, root: Option<Arc<Root>>, loaded_ns: u64) -> Self {
        // The kernel rounds down, so a script written just before its process started would seem a later one.
        let started = if loaded_ns == 0 {
            access.start_time(pid).map(|started| started + procfs::CLOCK_TICK)
        } else {
            SystemTime::now().checked_sub(Duration::from_nanos(access.now_ns().saturating_sub(loaded_ns)))
        };
        Self { root, working_folder: access.working_folder(pid), started }
    }
}

/// What makes code the same, in any process.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Identity {
    name: String,
    file: String,
    first_line: u32,
    /// Hashes of the line table and of the body, where they are known.
    digests: [Option<u64>; 2],
}

#[derive(Clone)]
pub struct PythonFunction {
    /// The first code object that was seen of it.
    pub code: CodeObject,
    pub origin: Arc<Origin>,
    /// Its frames are pushed by native code.
    pub is_compiled: bool,
    /// False if its line numbers count the lines of some other text than its file's.
    pub has_lines: bool,
    /// What sets its name apart from that of other code, or empty.
    suffix: String,
}

impl PythonFunction {
    pub fn in_profile(&self) -> Function {
        let (name, file) = (format!("{}{}", self.code.name, self.suffix), self.code.file.clone());
        Function { name, file, language: Language::Python, ..Function::default() }
    }
}

#[derive(Clone, Default)]
pub struct PythonFunctions {
    identities: Interner<Identity>,
    /// In the order of `identities`.
    pub list: Vec<PythonFunction>,
    pub has_compiled: bool,
}

impl PythonFunctions {
    /// Gives the function's index in the list.
    pub fn add(&mut self, code: &CodeObject, origin: &Arc<Origin>, is_compiled: bool) -> u32 {
        let table = Some(code.line_table()).filter(|table| !table.is_empty());
        let (index, is_new) = self.identities.insert_full(Identity {
            name: code.name.clone(),
            file: code.file.clone(),
            first_line: code.first_line(),
            digests: [table.map(|table| FxBuildHasher.hash_one(table)), code.body_digest],
        });
        if is_new {
            self.has_compiled |= is_compiled;
            let (code, origin) = (code.clone(), origin.clone());
            self.list.push(PythonFunction { code, origin, is_compiled, has_lines: true, suffix: String::new() });
        }
        index as u32
    }

    /// Where different code has the same name and file, adds its line to the name, or else a hash of it.
    pub fn tell_apart(&mut self) {
        let mut namesakes = FxHashMap::<_, FxHashMap<u32, Vec<usize>>>::default();
        for (index, Identity { name, file, first_line, .. }) in self.identities.iter().enumerate() {
            namesakes.entry((name, file)).or_default().entry(*first_line).or_default().push(index);
        }
        for by_line in namesakes.into_values() {
            for (line, indexes) in &by_line {
                let mut digests: Vec<_> = indexes.iter().map(|&index| self.identities[index].digests).collect();
                fill_in_unknown(&mut digests);
                let is_ambiguous = digests.iter().any(|other| *other != digests[0]);
                for (&index, digests) in indexes.iter().zip(digests) {
                    let hash = FxBuildHasher.hash_one((line, digests)) as u32;
                    self.list[index].suffix = match (is_ambiguous, by_line.len()) {
                        (true, _) => format!(" [#{hash:08x}]"),
                        (false, 1) => String::new(),
                        (false, _) => format!(" [line {line}]"),
                    };
                }
            }
        }
    }
}

/// Code that could not be read in full is taken for the code that could, if only one fits what is known of it.
fn fill_in_unknown(digests: &mut [[Option<u64>; 2]]) {
    let tables: FxHashSet<_> = digests.iter().filter_map(|[table, _]| *table).collect();
    let only_table = tables.iter().next().copied().filter(|_| tables.len() == 1);
    let mut only_bodies = FxHashMap::default();
    for [table, body] in &mut *digests {
        *table = table.or(only_table);
        if body.is_some() {
            only_bodies.entry(*table).or_insert(*body).take_if(|known| Some(*known) != *body);
        }
    }
    for [table, body] in digests {
        *body = body.or_else(|| *only_bodies.get(table)?);
    }
}
