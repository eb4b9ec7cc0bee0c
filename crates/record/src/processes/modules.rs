//! The modules that targets have mapped. Each is opened once and shared by all processes.

use std::fs::{File, Metadata};
use std::ops::{Index, IndexMut, Range};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sampler_symbolize::FileAddress;
use sampler_symbolize::binary::{Contents, Elf, Generated, Module, Root};
use sampler_symbolize::unwind::{Branch, Guess, Table};
use sampler_system::ids::Tid;
use sampler_system::procfs::Region;
use sampler_walker::CodeAddress;

use crate::access::{TargetAccess, is_worth_holding, without_deleted_mark};
use crate::address_space::{Mapping, ModuleId};
use crate::runtime::python::{self, Runtime, Unsupported};

pub struct Loaded {
    pub module: Arc<Module>,
    pub python: Option<Result<Rc<Runtime>, Unsupported>>,
    /// Made when a sample first lands in the module.
    pub table: Option<Table>,
    /// Whether the source's mirror has room for that table. `None` until it is asked.
    pub is_mirrored: Option<bool>,
    /// What analysis said of each address, and whether a call came before it.
    pub guesses: FxHashMap<(u64, bool), Vec<Guess>>,
    /// By their start, the functions that the correction for skid has looked into.
    pub branches: FxHashMap<FileAddress, Vec<Branch>>,
    file: Option<(File, Version)>,
}

impl Loaded {
    /// The runtime addresses of the function around `ip`, by the unwind data, once there is a table.
    pub fn function_around(&self, mapping: &Mapping, ip: CodeAddress) -> Option<Range<u64>> {
        let function =
            self.table.as_ref()?.function_around(self.module.elf()?, mapping.file_address(ip.for_lookup()))?;
        Some(function.start.wrapping_add(mapping.bias)..function.end.wrapping_add(mapping.bias))
    }

    /// `None` if descriptors were too scarce to keep it open.
    pub fn file(&self) -> Option<&File> {
        self.file.as_ref().map(|(file, _)| file)
    }

    pub fn runtime(&self) -> Option<&Rc<Runtime>> {
        self.python.as_ref()?.as_ref().ok()
    }
}

/// Tells a file from others, and from itself after it is overwritten.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Version([u64; 5]);

impl Version {
    fn of(file: &Metadata) -> Self {
        Self([file.dev(), file.ino(), file.size(), file.mtime() as u64, file.mtime_nsec() as u64])
    }
}

/// What a mapping's bytes come from.
pub(super) enum Backing {
    /// An ELF file, or a file that could not be read.
    Elf(ModuleId),
    /// Memory that the process filled itself.
    Anonymous,
    /// A file in another format, such as a .NET assembly.
    OtherFile,
    /// No code: a runtime maps this file only so that profilers hear of it.
    JitDump(File),
}

/// A file as the kernel's records name it. Snapshots can repeat an inode, hence the root and path.
type Alias = (usize, (u32, u32), u64, PathBuf);

pub struct Modules {
    pub access: Rc<dyn TargetAccess>,
    loaded: FxHashMap<ModuleId, Loaded>,
    /// A freed module's id is not given out again for as long as possible, since names outlive it.
    next_id: u32,
    by_alias: FxHashMap<Alias, ModuleId>,
    by_version: FxHashMap<Version, ModuleId>,
    vdso: Option<ModuleId>,
}

impl Index<ModuleId> for Modules {
    type Output = Loaded;

    fn index(&self, id: ModuleId) -> &Loaded {
        &self.loaded[&id]
    }
}

impl IndexMut<ModuleId> for Modules {
    fn index_mut(&mut self, id: ModuleId) -> &mut Loaded {
        self.loaded.get_mut(&id).expect("a module is kept while anything refers to it")
    }
}

impl Modules {
    pub fn new(access: Rc<dyn TargetAccess>) -> Self {
        let (loaded, by_alias, by_version) = Default::default();
        Self { access, loaded, next_id: 0, by_alias, by_version, vdso: None }
    }

    fn add(&mut self, module: Module, file: Option<(File, Version)>) -> ModuleId {
        let python = module.elf().filter(|_| self.access.has_python_frames()).and_then(|elf| {
            let python = python::detect(elf, &module.name());
            elf.release();
            python.map(|runtime| runtime.map(Rc::new))
        });
        while self.loaded.contains_key(&ModuleId(self.next_id)) {
            self.next_id = self.next_id.wrapping_add(1);
        }
        let id = ModuleId(self.next_id);
        self.next_id = id.0.wrapping_add(1);
        let loaded = Loaded {
            module: module.into(),
            python,
            table: None,
            is_mirrored: None,
            guesses: FxHashMap::default(),
            branches: FxHashMap::default(),
            file,
        };
        self.loaded.insert(id, loaded);
        id
    }

    pub(super) fn keep_only(&mut self, kept: &FxHashSet<ModuleId>) {
        self.loaded.retain(|id, _| kept.contains(id));
        self.by_version.retain(|_, id| kept.contains(id));
        self.vdso.take_if(|id| !kept.contains(id));
        // They name roots by their addresses, which may now be reused.
        self.by_alias.clear();
        // A table that found no room in the mirror gets another try.
        self.loaded.values_mut().for_each(|loaded| _ = loaded.is_mirrored.take_if(|is_mirrored| !*is_mirrored));
        self.access.free_unused();
    }

    /// A new module for the code that one process generates.
    pub(super) fn add_generated(&mut self, path: &Path, root: Option<Arc<Root>>, generated: Generated) -> ModuleId {
        self.add(Module { path: path.to_owned(), root, contents: Contents::Generated(generated) }, None)
    }

    pub(super) fn of_region(&mut self, tid: Tid, root: Option<&Arc<Root>>, region: &Region) -> Backing {
        if region.path.as_os_str() == Module::VDSO {
            return Backing::Elf(self.vdso.unwrap_or_else(|| self.add_vdso()));
        }
        let path = region.path.as_os_str().as_bytes();
        if region.inode == 0
            || !path.starts_with(b"/")
            || [&b"//anon"[..], b"/dev/zero", b"/anon_hugepage", b"/SYSV"].iter().any(|name| path.starts_with(name))
        {
            return Backing::Anonymous;
        }
        let is_nameless = path.starts_with(b"/memfd:") || path.ends_with(b" (deleted)");
        let alias = (root.map_or(0, |root| Arc::as_ptr(root).addr()), region.device, region.inode, region.path.clone());
        let known = self.by_alias.get(&alias).copied();
        let is_unchanged =
            |(file, version): &(File, Version)| file.metadata().is_ok_and(|now| Version::of(&now) == *version);
        if let Some(id) = known.filter(|&id| self[id].file.as_ref().is_some_and(is_unchanged)) {
            return Backing::Elf(id);
        }
        let module =
            |contents| Module { path: without_deleted_mark(&region.path).to_owned(), root: root.cloned(), contents };
        let id = match self
            .access
            .open_mapped(tid, root.map(Arc::as_ref), region)
            .and_then(|file| Ok((Version::of(&file.metadata()?), file)))
        {
            Ok((_, file)) if is_jitdump(&file, &region.path) => return Backing::JitDump(file),
            // A JIT may map its code from a file, to have it writable at another address.
            Ok((_, file)) if !is_elf(&file) && is_nameless => return Backing::Anonymous,
            Ok((_, file)) if !is_elf(&file) => return Backing::OtherFile,
            Ok((version, _)) if self.by_version.contains_key(&version) => self.by_version[&version],
            Ok((version, file)) => {
                let contents = match Elf::map(&file) {
                    Ok(elf) => Contents::Elf(elf),
                    Err(_) if starts_with(&file, *b"\x7fELF\x01") => {
                        Contents::Unreadable("it is 32-bit code".to_owned())
                    }
                    Err(error) => Contents::Unreadable(format!("it is damaged ({error})")),
                };
                // A copy of a file's first segment starts with its header, but has no sections.
                if is_nameless && matches!(&contents, Contents::Elf(elf) if elf.damage.is_some()) {
                    return Backing::Anonymous;
                }
                let id = self.add(module(contents), is_worth_holding(&file).then_some((file, version)));
                *self.by_version.entry(version).or_insert(id)
            }
            Err(error) => known
                .filter(|&id| self[id].file.is_none())
                .unwrap_or_else(|| self.add(module(Contents::Unreadable(error.to_string())), None)),
        };
        self.by_alias.insert(alias, id);
        Backing::Elf(id)
    }

    fn add_vdso(&mut self) -> ModuleId {
        let contents = self.access.vdso().map_or_else(|error| Contents::Unreadable(error.to_string()), Contents::Elf);
        let id = self.add(Module { path: Module::VDSO.into(), root: None, contents }, None);
        *self.vdso.insert(id)
    }
}

fn starts_with<const N: usize>(file: &File, magic: [u8; N]) -> bool {
    let mut start = [0; N];
    file.read_exact_at(&mut start, 0).is_ok() && start == magic
}

fn is_elf(file: &File) -> bool {
    starts_with(file, object::elf::ELFMAG)
}

/// A runtime may map the file before it has written the header.
fn is_jitdump(file: &File, path: &Path) -> bool {
    let name = without_deleted_mark(path).file_name().unwrap_or_default().as_bytes();
    (name.starts_with(b"jit-") && name.ends_with(b".dump")) || starts_with(file, *b"DTiJ")
}
