//! One target process.

use std::path::Path;
use std::sync::Arc;

use bytemuck::Zeroable;
use rustc_hash::FxHashMap;
use sampler_ebpf::python::layout::Interpreter;
use sampler_ebpf::tables;

use super::code_objects::CodeObjects;
use super::cpu_time::Clock;
use super::frameless::Frameless;
use super::generated::GeneratedCode;
use super::modules::Backing;
use super::moved_code::MovedCode;
use super::thread_names::ThreadNames;
use super::{Mapping, ModuleId, Modules, Roots, Space, load_bias, without_deleted_mark};
use crate::binary::{Contents, Elf, Module, Root};
use crate::ids::{Pid, Tid};
use crate::python::Runtime;
use crate::record::guard::Guard;
use crate::record::kernel::Published;
use crate::record::procfs::{self, Region};
use crate::record::sources::Origin;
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
    pub moved_code: MovedCode,
    /// The mapping of the Python interpreter.
    pub interpreter: Option<Mapping>,
    pub code_objects: CodeObjects,
    /// The place that each Python instruction seen in this window belongs to.
    pub python_places: FxHashMap<(u64, i64), Option<u32>>,
    /// The Python state that each thread last had, by its FS base.
    pub thread_states: FxHashMap<u64, u64>,
    pub thread_names: ThreadNames,
    source_origin: Option<Arc<Origin>>,
    /// Whether it has been seen to call Python functions through the trampolines of `-X perf`.
    pub has_trampolines: bool,
    pub has_generated_code: bool,
    pub generated: GeneratedCode,
    pub frameless: Frameless,
    /// How many more of its generated frames had a frame pointer than not.
    pub frame_pointer_votes: i32,
    pub has_hotspot: bool,
    /// How often its mappings were read again because it had mapped anonymous code.
    pub(super) rereads: u32,
}

impl Image {
    pub(super) fn modules(&self) -> impl Iterator<Item = ModuleId> {
        let mappings = self.space.mappings().iter().chain(self.moved_code.candidates().mappings());
        mappings.chain(&self.interpreter).map(|mapping| mapping.module).chain(self.generated.modules())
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
        let Image { space, moved_code, interpreter, frame_pointer_votes, has_hotspot, .. } = &self.image;
        let image = Image {
            space: space.clone(),
            moved_code: moved_code.clone(),
            has_generated_code: self.image.has_generated_code,
            generated: self.image.generated.fork(time_ns),
            frameless: self.image.frameless.fork(),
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
        let tid = self.read_mappings(guard, time_ns, modules, roots)?;
        if self.image.has_generated_code {
            let files = load_bias::of_loaded_files(tid, self.root.as_ref(), &self.image.space, modules);
            if guard.still_allows(self.pid, tid) {
                files.into_iter().for_each(|(module, bias)| self.suspect_moved(module, bias, time_ns, modules));
            }
        }
        Ok(())
    }

    /// Notes the anonymous code that lies where this file's code belongs.
    fn suspect_moved(&mut self, module: ModuleId, bias: u64, since_ns: u64, modules: &Modules) {
        let Some(code) = modules[module].module.elf().map(Elf::code_range) else { return };
        let (start, end) = (code.start.wrapping_add(bias), code.end.wrapping_add(bias));
        let whole = Mapping { start, end, module, bias, since_ns, is_generated: false };
        let covered: Vec<_> = self.image.space.within(start, end).filter(|mapping| mapping.is_generated).collect();
        for Mapping { start, end, .. } in covered {
            self.image.moved_code.suspect(Mapping { start, end, ..whole });
            let is_this_file = |known: Mapping| (known.module, known.bias) == (module, bias);
            if modules[module].runtime().is_some() && self.image.interpreter.is_none_or(is_this_file) {
                self.image.interpreter = Some(whole);
            }
        }
    }

    /// Gives the thread through which they were read.
    pub(super) fn read_mappings(
        &mut self,
        guard: &Guard,
        time_ns: u64,
        modules: &mut Modules,
        roots: &mut Roots,
    ) -> std::io::Result<Tid> {
        let (tid, regions) = procfs::executable_regions(self.pid)?;
        if !guard.still_allows(self.pid, tid) {
            return Err(std::io::ErrorKind::NotFound.into());
        }
        self.name = name_from(&procfs::name(self.pid));
        self.find_root(tid, roots);
        for region in &regions {
            self.map(tid, region, time_ns, modules);
        }
        Ok(tid)
    }

    /// Keeps the last known root if the thread is gone.
    pub(super) fn find_root(&mut self, tid: Tid, roots: &mut Roots) {
        self.root = roots.of(tid).or(self.root.take());
    }

    /// Says whether the kernel must hear of the new mapping before a sample needs it.
    pub(super) fn map(&mut self, tid: Tid, region: &Region, since_ns: u64, modules: &mut Modules) -> bool {
        let (start, end) = (region.start, region.end);
        let (module, bias, is_generated) = match modules.of_region(tid, self.root.as_ref(), region) {
            Backing::Elf(module) => {
                self.image.moved_code.forget(start..end);
                let in_file =
                    modules[module].module.elf().and_then(|elf| elf.address_of_mapping(region.offset, end - start));
                (module, start.wrapping_sub(in_file.map_or(region.offset, |address| address.0)), false)
            }
            Backing::Anonymous => (self.add_generated(region, Module::GENERATED.as_ref(), start, modules), 0, true),
            Backing::OtherFile => {
                (self.add_generated(region, without_deleted_mark(&region.path), region.offset, modules), 0, true)
            }
            Backing::JitDump(file) => {
                self.image.generated.sources.lock().add_dump(file, without_deleted_mark(&region.path));
                return false;
            }
        };
        let mapping = Mapping { start, end, module, bias, since_ns, is_generated };
        let replaced = self.image.space.insert(mapping);
        self.image.generated.note_file(without_deleted_mark(&region.path));
        self.image.has_hotspot |= hotspot::is_library(&region.path);
        let is_interpreter = modules[module].runtime().is_some() && !self.has_interpreter();
        if is_interpreter {
            self.image.interpreter = Some(mapping);
        }
        replaced || is_interpreter
    }

    /// Gives the module of a region that holds no ELF file's code. `label` stands for code in it that has no name.
    fn add_generated(&mut self, region: &Region, path: &Path, label: u64, modules: &mut Modules) -> ModuleId {
        let (Image { space, moved_code, generated, .. }, start, end) = (&mut self.image, region.start, region.end);
        space.within(start, end).filter(|old| !old.is_generated).for_each(|old| moved_code.suspect(old));
        moved_code.compare_again(start..end);
        generated.take_over(space, modules);
        let id = generated.module(path, self.root.as_ref(), modules);
        if let Contents::Generated(contents) = &modules[id].module.contents {
            contents.add_region(start..end, label);
        }
        // The vsyscall page lies in the kernel's half, and is no generated code.
        self.image.has_generated_code |= start.cast_signed() >= 0;
        id
    }

    fn has_interpreter(&self) -> bool {
        self.image.interpreter.is_some_and(|known| {
            let mut mappings = self.image.space.mappings().iter().chain(self.image.moved_code.candidates().mappings());
            mappings.any(|mapping| (mapping.module, mapping.bias) == (known.module, known.bias))
        })
    }

    pub fn runtime<'a>(&self, modules: &'a Modules) -> Option<&'a Runtime> {
        modules[self.image.interpreter?.module].runtime()
    }

    /// Where its Python source files are, as of the first call.
    pub fn source_origin(&mut self) -> Arc<Origin> {
        let loaded_ns = self.image.interpreter.map_or(0, |mapping| mapping.since_ns);
        self.image
            .source_origin
            .get_or_insert_with(|| Origin::of(self.pid, self.root.clone(), loaded_ns).into())
            .clone()
    }

    /// Notes, while the process lives, what it takes to name the code that it had generated by `time_ns`.
    pub fn follow_generated_code(&mut self, time_ns: u64, modules: &mut Modules) {
        let Image { generated, space, has_generated_code: true, .. } = &mut self.image else { return };
        generated.take_over(space, modules);
        generated.check_files(self.pid, self.root.as_deref(), time_ns);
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
        let mut add = |start, end, origin, directory| match mappings.last_mut() {
            Some(last) if (last.end, last.origin, last.directory) == (start, origin, directory) => last.end = end,
            _ if start < end => mappings.push(tables::Mapping { start, end, origin, directory, generation: 0 }),
            _ => {}
        };
        for mapping in self.image.space.mappings() {
            let loaded = &modules[mapping.module];
            let (origin, directory) = match loaded.table.as_ref().zip(loaded.directory) {
                Some((table, directory)) => (table.origin.0.wrapping_add(mapping.bias), directory),
                // A sample in what may be a file's code must come to the host, which will find out.
                None if self.image.moved_code.candidates().within(mapping.start, mapping.end).next().is_some() => {
                    continue;
                }
                None if mapping.is_generated && self.image.frame_pointer_votes >= TRUSTED_VOTES => {
                    let (origin, directory) = (0, tables::Mapping::FRAME_POINTERS);
                    for run in self.image.frameless.cut_from(mapping.start..mapping.end) {
                        add(run.start, run.end, origin, directory);
                    }
                    continue;
                }
                None => continue,
            };
            // A mapping may reach beyond the file's code, and so beyond its directory.
            let end = loaded.table.as_ref().map_or(mapping.end, |table| {
                origin.saturating_add(u64::from(table.chunk_count) << tables::CHUNK_SHIFT)
            });
            add(mapping.start.max(origin), mapping.end.min(end), origin, directory);
        }
        let interpreter =
            self.runtime(modules).zip(self.image.interpreter).map(|(runtime, mapping)| runtime.loaded_at(mapping.bias));
        (mappings, interpreter.unwrap_or(Interpreter::zeroed()))
    }
}
