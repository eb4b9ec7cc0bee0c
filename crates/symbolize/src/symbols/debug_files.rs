//! Finds the files that hold a module's debug data. Each is checked to belong to that very build.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::Search;
use super::debug_directory::DebugDirectory;
use crate::binary::{Elf, Module, Root, hex, unpack};

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";
/// The largest file whose checksum is worth computing, where there is no build id to compare.
const MAX_CHECKSUM_BYTES: u64 = 2 << 30;

pub struct DebugFiles<'a> {
    module: &'a Module,
    elf: &'a Elf,
    search: &'a Search,
    own_root: Option<Root>,
    /// Where the separate debug file was found: the paths in it are relative to that.
    found_at: RefCell<Option<PathBuf>>,
    warnings: RefCell<Vec<String>>,
}

/// A build id as it is written.
/// A link section's file name, and the bytes after it.
fn link<'a>(elf: &'a Elf, section: &str) -> Option<(&'a Path, &'a [u8])> {
    let bytes = elf.section_data(section)?;
    let (name, rest) = bytes.split_at(bytes.iter().take(4096).position(|&byte| byte == 0)?);
    Some((Path::new(OsStr::from_bytes(name)), &rest[1..]))
}

fn below(folder: &Path, path: &Path) -> PathBuf {
    folder.components().chain(path.components().filter(|part| matches!(part, Component::Normal(_)))).collect()
}

impl<'a> DebugFiles<'a> {
    pub fn new(module: &'a Module, elf: &'a Elf, search: &'a Search) -> Self {
        Self {
            module,
            elf,
            search,
            own_root: Root::at("/").ok(),
            found_at: RefCell::default(),
            warnings: RefCell::default(),
        }
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }

    fn warn(&self, warning: String) {
        const MOST: usize = 3;
        let mut warnings = self.warnings.borrow_mut();
        if warnings.len() < MOST && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub(super) fn report_damage(&self, cause: impl Display) {
        if self.warnings.borrow().is_empty() {
            let path = self.found_at.borrow().clone().unwrap_or_else(|| self.module.path.clone());
            self.warn(format!("the debug data in {} is damaged ({cause}), so lines and inlined frames are missing; reinstall or rebuild it", path.display()));
        }
    }

    pub(super) fn module_path(&self) -> &Path {
        &self.module.path
    }

    /// A file that the debug data names, such as a source file.
    pub(super) fn open_in_target(&self, path: &Path) -> Option<File> {
        DebugDirectory::Target { root: self.module.root.as_deref()?, owner: self.elf.owner }.open(path).ok()
    }

    fn folder(&self) -> &Path {
        self.module.path.parent().unwrap_or(Path::new("/"))
    }

    /// The first acceptable file: at `in_target` in the target's root, or at `in_debug_dir` below
    /// one of the user's or either system's debug folders.
    fn find(
        &self,
        in_target: &[PathBuf],
        in_debug_dir: &[PathBuf],
        accept: impl Fn(&Elf) -> bool,
    ) -> Option<(Elf, PathBuf)> {
        let target = self.module.root.as_deref().map(|root| DebugDirectory::Target { root, owner: self.elf.owner });
        let own = self.own_root.as_ref();
        let system = Path::new(SYSTEM_DEBUG_DIR);
        let folders = self
            .search
            .debug_dirs
            .iter()
            .map(|folder| (own.map(DebugDirectory::Named), folder.as_path()))
            .chain([(target, system), (own.map(DebugDirectory::System), system)]);
        let in_folders =
            folders.flat_map(|(place, folder)| in_debug_dir.iter().map(move |path| (place, below(folder, path))));
        in_folders.chain(in_target.iter().map(|path| (target, path.clone()))).find_map(|(place, path)| {
            let cause = match place?.open(&path).map(|file| Elf::map(&file)) {
                Ok(Ok(Elf { damage: Some(damage), .. })) => damage,
                Ok(Ok(elf)) if accept(&elf) => return Some((elf, path)),
                Ok(Ok(_)) => "it is from another build".to_owned(),
                Ok(Err(error)) => error.to_string(),
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return None,
                Err(error) => error.to_string(),
            };
            self.warn(format!(
                "cannot use the debug file {}: {cause}; install the one that matches {}",
                path.display(),
                self.module.name()
            ));
            None
        })
    }

    fn by_build_id(&self, id: &[u8]) -> Option<(Elf, PathBuf)> {
        let (first, rest) = id.split_at_checked(1)?;
        self.find(&[], &[format!(".build-id/{}/{}.debug", hex(first), hex(rest)).into()], |found| {
            found.build_id.as_deref() == Some(id)
        })
    }

    fn download(&self, id: &[u8]) -> Option<Elf> {
        self.search.debuginfod.fetch(id).inspect_err(|error| self.warn(format!("{error:#}"))).ok()?
    }

    fn by_debug_link(&self) -> Option<(Elf, PathBuf)> {
        let (name, rest) = link(self.elf, ".gnu_debuglink")?;
        let (name, checksum) = (Path::new(name.file_name()?), u32::from_le_bytes(*rest.last_chunk()?));
        let beside = self.folder().join(name);
        let mut in_target = vec![self.folder().join(".debug").join(name)];
        in_target.extend(Some(beside.clone()).filter(|path| *path != self.module.path));
        self.find(&in_target, &[beside, name.to_owned()], |found| match (&self.elf.build_id, &found.build_id) {
            (Some(wanted), Some(id)) => id == wanted,
            _ => {
                found.data().len() as u64 <= MAX_CHECKSUM_BYTES.min(found.most_real_bytes)
                    && crc32fast::hash(found.data()) == checksum
            }
        })
    }

    /// The separate debug file, if the module's own DWARF was stripped.
    pub fn separate(&self) -> Option<Elf> {
        if self.elf.section(".debug_info").is_some() {
            return None;
        }
        let id = self.elf.build_id.as_deref();
        let by_name = || {
            let name = PathBuf::from(format!("{}.debug", self.module.name()));
            self.find(&[], &[self.folder().join(&name), name], |found| found.build_id.as_deref() == id)
                .filter(|_| id.is_some())
        };
        let Some((elf, path)) =
            id.and_then(|id| self.by_build_id(id)).or_else(|| self.by_debug_link()).or_else(by_name)
        else {
            return self.download(id?);
        };
        self.found_at.replace(Some(path));
        Some(elf)
    }

    /// MiniDebugInfo: a compressed ELF file, within the module, that has only a symbol table.
    pub fn embedded(&self) -> Option<Elf> {
        let packed = self.elf.section_data(".gnu_debugdata")?;
        let unpacked = unpack(lzma_rust2::XzReader::new(io::Cursor::new(packed), true), packed.len(), 0)
            .and_then(|bytes| Elf::from_bytes(bytes).ok());
        if unpacked.is_none() {
            self.report_damage("its MiniDebugInfo does not unpack");
        }
        unpacked
    }

    /// The file into which `dwz` moved what `debug` shares with others.
    pub(super) fn supplement(&self, debug: &Elf) -> Option<Elf> {
        let (name, id) = link(debug, ".gnu_debugaltlink")?;
        let linked = self.found_at.borrow().as_deref().and_then(Path::parent).unwrap_or(self.folder()).join(name);
        let relative = [linked.strip_prefix(SYSTEM_DEBUG_DIR).unwrap_or(&linked).to_owned(), name.file_name()?.into()];
        let found = self.find(&[linked], &relative, |found| found.build_id.as_deref() == Some(id));
        found.or_else(|| self.by_build_id(id)).map(|(elf, _)| elf).or_else(|| self.download(id))
    }

    /// The package of all the module's split units. Their ids tell whether it matches.
    pub(super) fn package(&self) -> Option<Elf> {
        self.split_unit(&self.folder().join(format!("{}.dwp", self.module.name())))
    }

    pub(super) fn split_unit(&self, path: &Path) -> Option<Elf> {
        let name = Path::new(path.file_name()?);
        self.find(&[path.to_owned(), self.folder().join(name)], &[path.to_owned(), name.to_owned()], |_| true)
            .map(|(elf, _)| elf)
    }
}
