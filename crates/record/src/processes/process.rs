//! One target process.

use std::path::Path;
use std::sync::Arc;

use sampler_symbolize::binary::{Contents, Elf, Module, Root};
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs::Region;

use super::cpu_time::Clock;
use super::frameless::Frameless;
use super::generated::GeneratedCode;
use super::mirroring::Mirrored;
use super::modules::Backing;
use super::moved_code::MovedCode;
use super::{Modules, load_bias};
use crate::access::without_deleted_mark;
use crate::address_space::{Mapping, ModuleId, Space};
use crate::runtime::python::PythonProcess;

pub type Name = [u8; 16];

pub struct Process {
    pub pid: Pid,
    pub name: Name,
    /// Events from before this time are ignored, since the state was read later than that.
    pub known_since_ns: u64,
    pub image: Image,
    pub container: Option<Arc<str>>,
    /// In a distributed job.
    pub rank: Option<u32>,
    pub(super) mirrored: Option<Mirrored>,
    pub(crate) root: Option<Arc<Root>>,
    pub(super) clock: Clock,
    /// When it stopped being a target, together with all that it starts later. Its CPU time no longer counts.
    pub(super) left_ns: Option<u64>,
    /// Its main thread has. Another thread's exec takes that back.
    pub(super) has_exited: bool,
}

/// The state of a process that exec replaces.
#[derive(Default)]
pub struct Image {
    pub space: Space,
    pub moved_code: MovedCode,
    pub python: PythonProcess,
    pub has_generated_code: bool,
    pub generated: GeneratedCode,
    pub frameless: Frameless,
    /// A score that rises when its generated code is seen to keep frame pointers, and falls faster when it does not.
    pub frame_pointer_votes: i32,
    /// How often its mappings were read again because it had mapped anonymous code.
    pub(super) rereads: u32,
    has_read_rank: bool,
}

impl Image {
    pub(super) fn modules(&self) -> impl Iterator<Item = ModuleId> {
        let mappings = self.space.mappings().iter().chain(self.moved_code.candidates().mappings());
        mappings.copied().chain(self.python.mapping()).map(|mapping| mapping.module).chain(self.generated.modules())
    }
}

pub fn name_from(bytes: &[u8]) -> Name {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}

impl Process {
    pub fn new(pid: Pid, known_since_ns: u64) -> Self {
        Self {
            pid,
            name: Name::default(),
            known_since_ns,
            image: Image::default(),
            container: None,
            rank: None,
            mirrored: None,
            root: None,
            clock: Clock::default(),
            left_ns: None,
            has_exited: false,
        }
    }

    pub(super) fn fork(&self, pid: Pid, time_ns: u64) -> Self {
        let Image { space, moved_code, python, frame_pointer_votes, .. } = &self.image;
        let image = Image {
            space: space.clone(),
            moved_code: moved_code.clone(),
            has_generated_code: self.image.has_generated_code,
            generated: self.image.generated.fork(time_ns),
            frameless: self.image.frameless.fork(),
            python: python.fork(),
            frame_pointer_votes: *frame_pointer_votes,
            has_read_rank: self.image.has_read_rank,
            ..Image::default()
        };
        Self {
            name: self.name,
            image,
            container: self.container.clone(),
            rank: self.rank,
            mirrored: self.mirrored.clone(),
            root: self.root.clone(),
            ..Self::new(pid, time_ns)
        }
    }

    pub(super) fn is_followed_at(&self, time_ns: u64) -> bool {
        self.left_ns.is_none_or(|left_ns| time_ns < left_ns)
    }

    /// Reads the name and the mappings of the process as it is now.
    pub fn scan(&mut self, time_ns: u64, modules: &mut Modules) -> std::io::Result<()> {
        let tid = self.read_mappings(time_ns, modules)?;
        if self.image.has_generated_code {
            let files = load_bias::of_loaded_files(tid, self.root.as_ref(), &self.image.space, modules);
            if modules.access.still_allows(self.pid, tid) {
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
            if let Some(runtime) = modules[module].runtime()
                && self.image.python.mapping().is_none_or(is_this_file)
            {
                self.image.python.load(whole, runtime);
            }
        }
    }

    /// Gives the thread through which they were read.
    pub(super) fn read_mappings(&mut self, time_ns: u64, modules: &mut Modules) -> std::io::Result<Tid> {
        let (tid, regions) = modules.access.executable_regions(self.pid)?;
        if !modules.access.still_allows(self.pid, tid) {
            return Err(std::io::ErrorKind::NotFound.into());
        }
        self.name = name_from(&modules.access.name(self.pid));
        self.find_root(tid, modules);
        self.find_container(modules);
        for region in &regions {
            self.map(tid, region, time_ns, modules);
        }
        Ok(tid)
    }

    /// Keeps the last known root if the thread is gone.
    pub(super) fn find_root(&mut self, tid: Tid, modules: &Modules) {
        self.root = modules.access.root(tid).or(self.root.take());
    }

    /// Keeps the last known container, which may be its parent's, if the process is gone.
    pub(super) fn find_container(&mut self, modules: &Modules) {
        if let Ok(container) = modules.access.container(self.pid) {
            self.container = container.map(Arc::from);
        }
    }

    /// The environment is not there yet when an exec is reported, so this is for when the program has run. A process
    /// that is gone by then keeps its parent's rank.
    pub(crate) fn find_rank(&mut self, modules: &Modules) {
        if !std::mem::replace(&mut self.image.has_read_rank, true) {
            self.rank = modules.access.rank(self.pid).unwrap_or(self.rank);
        }
    }

    /// Says whether the mirror must hear of the new mapping before a sample needs it.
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
        let interpreter = modules[module].runtime().filter(|_| !self.has_interpreter());
        if let Some(runtime) = interpreter {
            self.image.python.load(mapping, runtime);
        }
        replaced || interpreter.is_some()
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
        self.image.python.mapping().is_some_and(|known| {
            let mut mappings = self.image.space.mappings().iter().chain(self.image.moved_code.candidates().mappings());
            mappings.any(|mapping| (mapping.module, mapping.bias) == (known.module, known.bias))
        })
    }

    /// Notes, while the process lives, what it takes to name the code that it had generated by `time_ns`.
    pub fn follow_generated_code(&mut self, time_ns: u64, modules: &mut Modules) {
        let Image { generated, space, has_generated_code: true, .. } = &mut self.image else { return };
        generated.take_over(space, modules);
        generated.check_files(&*modules.access, self.pid, self.root.as_deref(), time_ns);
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
}
