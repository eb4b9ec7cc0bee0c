//! Inlined frames and source lines from DWARF, also when it is shared (dwz) or split (dwo, dwp).

use std::convert::Infallible;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{DwarfPackage, EndianSlice, LittleEndian, SectionId};
use typed_arena::Arena;

use super::demangle::demangle;
use super::{DebugFiles, SourceFrame};
use crate::binary::Elf;
use crate::ids::FileAddress;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

const MAX_INLINE_DEPTH: usize = 256;

pub(super) struct Dwarf<'a> {
    context: Context<Reader<'a>>,
    package: Option<DwarfPackage<Reader<'a>>>,
    files: &'a DebugFiles<'a>,
    /// Keeps the files that the context comes to borrow from.
    arena: &'a Arena<Elf>,
}

fn reader<'a>(elf: &'a Elf, name: Option<&str>) -> Reader<'a> {
    Reader::new(name.and_then(|name| elf.section_data(name)).unwrap_or_default(), LittleEndian)
}

fn sections<'a>(elf: &'a Elf, name: fn(SectionId) -> Option<&'static str>) -> gimli::Dwarf<Reader<'a>> {
    // Where variables live is much of the data, and not worth unpacking.
    let needed = |id| {
        !matches!(
            id,
            SectionId::DebugLoc
                | SectionId::DebugLocLists
                | SectionId::DebugMacinfo
                | SectionId::DebugMacro
                | SectionId::DebugTypes
        )
    };
    let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, Infallible>(reader(elf, name(id).filter(|_| needed(id)))));
    dwarf
}

impl<'a> Dwarf<'a> {
    pub fn load(elf: &'a Elf, files: &'a DebugFiles<'a>, arena: &'a Arena<Elf>) -> Option<Self> {
        let info = elf.section(".debug_info")?;
        if elf.contents(info).is_none() {
            files.report_damage("a section is cut short or does not unpack");
            return None;
        }
        let mut dwarf = sections(elf, |id| Some(id.name()));
        if let Some(shared) = files.supplement(elf) {
            dwarf.set_sup(sections(arena.alloc(shared), |id| Some(id.name())));
        }
        let context = Context::from_dwarf(dwarf).inspect_err(|error| files.report_damage(error)).ok()?;
        let package = files.package().and_then(|package| {
            let package = &*arena.alloc(package);
            DwarfPackage::load(
                |id| Ok::<_, gimli::Error>(reader(package, id.dwo_name())),
                Reader::new(&[], LittleEndian),
            )
            .ok()
        });
        Some(Self { context, package, files, arena })
    }

    /// The frames at `address`, outermost first. A frame whose name is not known has an empty one.
    pub fn frames(&mut self, address: FileAddress) -> Vec<SourceFrame> {
        self.try_frames(address).inspect_err(|error| self.files.report_damage(error)).unwrap_or_default()
    }

    fn try_frames(&self, address: FileAddress) -> gimli::Result<Vec<SourceFrame>> {
        // addr2line adds 1 to the address, and a damaged file can have code at the very last one.
        let mut lookup = self.context.find_frames(address.0.min(u64::MAX - 1));
        let mut found = loop {
            match lookup {
                LookupResult::Output(found) => break found?,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load).map(Arc::new))
                }
            }
        };
        let mut frames = Vec::new();
        while let Some(frame) = found.next()? {
            let location = frame.location.as_ref();
            frames.push(SourceFrame {
                name: frame.function.map(|function| demangle(&function.name)).unwrap_or_default(),
                file: location.and_then(|location| location.file).unwrap_or_default().to_owned(),
                line: location.and_then(|location| location.line).unwrap_or(0),
            });
        }
        frames.reverse();
        frames.truncate(MAX_INLINE_DEPTH);
        Ok(frames)
    }

    fn split_unit(&self, load: &SplitDwarfLoad<Reader<'a>>) -> Option<gimli::Dwarf<Reader<'a>>> {
        if let Some(Ok(Some(unit))) = self.package.as_ref().map(|package| package.find_cu(load.dwo_id, &load.parent)) {
            return Some(unit);
        }
        let path = |bytes: Reader<'a>| Path::new(OsStr::from_bytes(bytes.slice()));
        let file = self.files.split_unit(&load.comp_dir.map_or(Path::new(""), path).join(path(load.path?)))?;
        let mut dwarf = sections(self.arena.alloc(file), SectionId::dwo_name);
        dwarf.make_dwo(&load.parent);
        let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
        (unit.dwo_id == Some(load.dwo_id)).then_some(dwarf)
    }
}
