//! One target process.

use std::sync::Arc;

use bytemuck::Zeroable;
use rustc_hash::FxHashMap;
use sampler_ebpf::python::layout::Interpreter;
use sampler_ebpf::tables;

use super::code_objects::CodeObjects;
use super::cpu_time::Clock;
use super::{Mapping, ModuleId, Modules, Roots, Space};
use crate::binary::{Contents, Root};
use crate::ids::{Pid, Tid};
use crate::python::Runtime;
use crate::record::guard::Guard;
use crate::record::kernel::Published;
use crate::record::procfs::{self, Region, Status};
use crate::symbols::open_jit_map;
use crate::unwind::hotspot;

pub type Name = [u8; 16];

pub struct Process {
    pub pid: Pid,
    pub name: Name,
    /// Events from before this time are already part of the picture.
    pub known_since_ns: u64,
    pub image: Image,
    /// What the kernel was last told, and when.
    pub published: Option<(Published, u64)>,
    root: Option<Arc<Root>>,
    pub(super) clock: Clock,
    /// Since when it is no target, and nor is what it starts. Its CPU time no longer counts.
    pub(super) left_ns: Option<u64>,
}

/// What exec replaces.
#[derive(Default)]
pub struct Image {
    pub space: Space,
    /// The mapping of the Python interpreter.
    pub interpreter: Option<Mapping>,
    pub code_objects: CodeObjects,
    /// The place that each Python instruction seen in this window belongs to.
    pub python_places: FxHashMap<(u64, i64), Option<u32>>,
    /// The Python state that each thread last had, by its FS base.
    pub thread_states: FxHashMap<u64, u64>,
    generated: Option<ModuleId>,
    /// How many more of its generated frames had a frame pointer than not.
    pub frame_pointer_votes: i32,
    pub has_hotspot: bool,
}

impl Image {
    pub(super) fn modules(&self) -> impl Iterator<Item = ModuleId> {
        self.space.mappings().iter().chain(&self.interpreter).map(|mapping| mapping.module).chain(self.generated)
    }
}

pub(super) fn name_from(bytes: &[u8]) -> Name {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}

impl Process {
    pub fn new(pid: Pid, known_since_ns: u64) -> Self {
        Self {
            pid,
            name: Name::default(),
            known_since_ns,
            image: Image::default(),
            published: None,
            root: None,
            clock: Clock::default(),
            left_ns: None,
        }
    }

    pub(super) fn fork(&self, pid: Pid, time_ns: u64) -> Self {
        let Image { space, interpreter, frame_pointer_votes, has_hotspot, .. } = &self.image;
        let image = Image {
            space: space.clone(),
            interpreter: *interpreter,
            frame_pointer_votes: *frame_pointer_votes,
            has_hotspot: *has_hotspot,
            ..Image::default()
        };
        Self {
            name: self.name,
            image,
            published: self.published.clone(),
            root: self.root.clone(),
            ..Self::new(pid, time_ns)
        }
    }

    pub(super) fn is_followed_at(&self, time_ns: u64) -> bool {
        self.left_ns.is_none_or(|left_ns| time_ns < left_ns)
    }

    /// Takes the name and the mappings from `/proc`.
    pub fn scan(&mut self, time_ns: u64, modules: &mut Modules, roots: &mut Roots) -> std::io::Result<()> {
        self.scan_under(&Guard::default(), time_ns, modules, roots)
    }

    pub(super) fn scan_under(
        &mut self,
        guard: &Guard,
        time_ns: u64,
        modules: &mut Modules,
        roots: &mut Roots,
    ) -> std::io::Result<()> {
        let (tid, regions) = procfs::executable_regions(self.pid)?;
        if !guard.still_allows(self.pid, tid) {
            return Err(std::io::ErrorKind::NotFound.into());
        }
        self.name = name_from(&procfs::name(self.pid));
        self.find_root(tid, roots);
        for region in &regions {
            self.map(tid, region, time_ns, modules);
        }
        Ok(())
    }

    /// Keeps the last known root if the thread is gone.
    pub(super) fn find_root(&mut self, tid: Tid, roots: &mut Roots) {
        self.root = roots.of(tid).or(self.root.take());
    }

    /// Says whether the kernel must hear of the new mapping before a sample needs it.
    pub(super) fn map(&mut self, tid: Tid, region: &Region, since_ns: u64, modules: &mut Modules) -> bool {
        let file = modules.of_region(tid, self.root.as_ref(), region);
        let module = file
            .unwrap_or_else(|| *self.image.generated.get_or_insert_with(|| modules.add_generated(self.root.clone())));
        let in_file = || modules[module].module.elf()?.address_of_mapping(region.offset, region.end - region.start);
        let bias = if file.is_some() {
            region.start.wrapping_sub(in_file().map_or(region.offset, |address| address.0))
        } else {
            0
        };
        let mapping = Mapping { start: region.start, end: region.end, module, bias, since_ns };
        let replaced = self.image.space.insert(mapping);
        self.image.has_hotspot |= hotspot::is_library(&region.path);
        let is_interpreter = modules[module].runtime().is_some() && !self.has_interpreter();
        if is_interpreter {
            self.image.interpreter = Some(mapping);
        }
        replaced || is_interpreter
    }

    fn has_interpreter(&self) -> bool {
        self.image.interpreter.is_some_and(|known| {
            self.image
                .space
                .mappings()
                .iter()
                .any(|mapping| (mapping.module, mapping.bias) == (known.module, known.bias))
        })
    }

    pub fn runtime<'a>(&self, modules: &'a Modules) -> Option<&'a Runtime> {
        modules[self.image.interpreter?.module].runtime()
    }

    /// Notes, while the process lives, what it takes to name the code that it generated.
    pub fn hold_jit_map(&self, modules: &mut Modules) {
        let Some(module) = self.image.generated.and_then(|id| Arc::get_mut(&mut modules[id].module)) else { return };
        if let Contents::Generated(generated) = &mut module.contents
            && generated.identity.is_none()
            && let Ok(status) = Status::of(self.pid)
        {
            generated.identity = status.last_number("NStgid").zip(status.last_number("Uid"));
            generated.map = module
                .root
                .as_deref()
                .zip(generated.identity)
                .and_then(|(root, identity)| open_jit_map(root, identity).ok())
                .filter(super::opening::is_worth_holding);
        }
    }

    /// Forgets what was learned from the code that had to be read from its memory.
    pub fn forget_live_code(&mut self, modules: &mut Modules) {
        self.image.frame_pointer_votes = 0;
        for mapping in self.image.space.mappings() {
            let loaded = &mut modules[mapping.module];
            if loaded.module.elf().is_none() {
                loaded.guesses.clear();
            }
        }
    }

    /// The mappings that the kernel can walk through, and the interpreter.
    pub fn for_kernel(&self, modules: &Modules) -> (Vec<tables::Mapping>, Interpreter) {
        /// Enough to tell a runtime that keeps frame pointers from one that happens to have some.
        const TRUSTED_VOTES: i32 = 16;
        let mut mappings: Vec<tables::Mapping> = Vec::new();
        for mapping in self.image.space.mappings() {
            let loaded = &modules[mapping.module];
            let (origin, directory) = match loaded.table.as_ref().zip(loaded.directory) {
                Some((table, directory)) => (table.origin.0.wrapping_add(mapping.bias), directory),
                None if loaded.module.is_generated() && self.image.frame_pointer_votes >= TRUSTED_VOTES => {
                    (0, tables::Mapping::FRAME_POINTERS)
                }
                None => continue,
            };
            // A mapping may reach beyond the file's code, and so beyond its directory.
            let end = loaded.table.as_ref().map_or(mapping.end, |table| {
                origin.saturating_add(u64::from(table.chunk_count) << tables::CHUNK_SHIFT)
            });
            let (start, end) = (mapping.start.max(origin), mapping.end.min(end));
            match mappings.last_mut() {
                Some(last) if (last.end, last.origin, last.directory) == (start, origin, directory) => last.end = end,
                _ if start < end => mappings.push(tables::Mapping { start, end, origin, directory, generation: 0 }),
                _ => {}
            }
        }
        let interpreter =
            self.runtime(modules).zip(self.image.interpreter).map(|(runtime, mapping)| runtime.loaded_at(mapping.bias));
        (mappings, interpreter.unwrap_or(Interpreter::zeroed()))
    }
}
