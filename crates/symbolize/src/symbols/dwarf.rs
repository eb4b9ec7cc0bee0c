//! Inlined frames and source lines from DWARF, also when it is shared (dwz) or split (dwo, dwp).

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{DwarfPackage, EndianSlice, LittleEndian, SectionId, UnitRef, constants as dw};
use rustc_hash::{FxHashMap, FxHashSet};
use typed_arena::Arena;

use super::demangle::text;
use super::{DebugFiles, dwarf_entries};
use crate::FileAddress;
use crate::binary::Elf;

pub(super) type Reader<'a> = EndianSlice<'a, LittleEndian>;

const MAX_INLINE_DEPTH: usize = 256;
const FORTRAN: [gimli::DwLang; 5] =
    [dw::DW_LANG_Fortran77, dw::DW_LANG_Fortran90, dw::DW_LANG_Fortran95, dw::DW_LANG_Fortran03, dw::DW_LANG_Fortran08];

pub(super) struct DebugFrame {
    /// The linkage name, or else the name in the source. Empty if there is neither.
    pub symbol: String,
    pub is_fortran: bool,
    pub file: String,
    pub line: u32,
}

pub(super) struct Dwarf<'a> {
    sections: Arc<gimli::Dwarf<Reader<'a>>>,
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

/// addr2line adds 1 to an address, and a damaged file can have code at the very last one.
fn probe(address: FileAddress) -> u64 {
    address.0.min(u64::MAX - 1)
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
        let dwarf = Arc::new(dwarf);
        let context = Context::from_arc_dwarf(dwarf.clone()).inspect_err(|error| files.report_damage(error)).ok()?;
        let package = files.package().and_then(|package| {
            let package = &*arena.alloc(package);
            DwarfPackage::load(
                |id| Ok::<_, gimli::Error>(reader(package, id.dwo_name())),
                Reader::new(&[], LittleEndian),
            )
            .ok()
        });
        Some(Self { sections: dwarf, context, package, files, arena })
    }

    /// The frames at `address`, outermost first.
    pub fn frames(&self, address: FileAddress) -> Vec<DebugFrame> {
        self.try_frames(address).inspect_err(|error| self.files.report_damage(error)).unwrap_or_default()
    }

    fn try_frames(&self, address: FileAddress) -> gimli::Result<Vec<DebugFrame>> {
        let mut found = self.finish(self.context.find_frames(probe(address)))?;
        let mut frames = Vec::new();
        while let Some(frame) = found.next()? {
            let (function, location) = (frame.function.as_ref(), frame.location.as_ref());
            frames.push(DebugFrame {
                symbol: function.map(|function| text(function.name.slice())).unwrap_or_default(),
                is_fortran: function
                    .and_then(|function| function.language)
                    .is_some_and(|language| FORTRAN.contains(&language)),
                file: location.and_then(|location| location.file).unwrap_or_default().to_owned(),
                line: location.and_then(|location| location.line).unwrap_or(0),
            });
        }
        frames.reverse();
        frames.truncate(MAX_INLINE_DEPTH);
        Ok(frames)
    }

    pub fn covers(&self, address: FileAddress) -> bool {
        self.unit(address).is_some()
    }

    /// The symbol that the source calls, at the call whose last byte is at `address`.
    pub fn callee(&self, address: FileAddress) -> Option<String> {
        let mut frames = self.finish(self.context.find_frames(probe(address))).ok()?;
        let function = std::iter::from_fn(|| frames.next().ok()?).last()?.dw_die_offset?;
        dwarf_entries::callee(self.unit(address)?, function, probe(address) + 1).map(text)
    }

    /// The name of the Fortran program in the source file that has `address`.
    pub fn main_program(&self, address: FileAddress) -> Option<String> {
        let mut program = None;
        dwarf_entries::for_each_definition(self.unit(address)?, |name, is_main| {
            program = program.or(is_main.then_some(name))
        });
        program.map(text)
    }

    /// The functions outside any namespace that the source file with the address `near` defines, or that all do.
    pub fn defined_functions(&self, near: Option<FileAddress>) -> FxHashSet<&'a [u8]> {
        let mut names = FxHashSet::default();
        let mut add = |unit: UnitRef<'_, Reader<'a>>| {
            _ = dwarf_entries::for_each_definition(unit, |name, _| _ = names.insert(name))
        };
        match near {
            Some(address) => self.unit(address).into_iter().for_each(&mut add),
            None => self.for_each_unit(|_| true, add),
        }
        names
    }

    /// The symbols of all the functions that start at each of `starts`.
    pub fn functions_at(&self, starts: &FxHashSet<FileAddress>) -> FxHashMap<FileAddress, BTreeSet<&'a [u8]>> {
        let sorted: BTreeSet<_> = starts.iter().map(|start| start.0).collect();
        let has_start =
            |range: gimli::Range| sorted.range(range.begin..).next().is_some_and(|&start| start < range.end);
        let mut found = FxHashMap::<_, BTreeSet<_>>::default();
        self.for_each_unit(has_start, |unit| {
            dwarf_entries::for_each_function_at(unit, &sorted, |start, symbol| {
                found.entry(FileAddress(start)).or_default().insert(symbol);
            });
        });
        found
    }

    /// Visits the units that have a range of code for which `is_wanted` holds.
    fn for_each_unit(&self, is_wanted: impl Fn(gimli::Range) -> bool, mut visit: impl FnMut(UnitRef<'_, Reader<'a>>)) {
        let mut headers = self.sections.units();
        while let Some(unit) = headers.next().ok().flatten().and_then(|header| self.sections.unit(header).ok()) {
            let Ok(mut ranges) = self.sections.unit_ranges(&unit) else { continue };
            let mut ranges = std::iter::from_fn(|| ranges.next().ok()?);
            // With link-time optimization, the definitions are in units that have no code.
            let first = ranges.next();
            if !is_wanted(first.unwrap_or(gimli::Range { begin: 0, end: 0 })) && !ranges.any(&is_wanted) {
                continue;
            }
            visit(unit.unit_ref(&self.sections));
            // The entries of a split unit are in another file, which any of its addresses leads to.
            let split = first.filter(|_| unit.dwo_id.is_some()).and_then(|range| self.unit(FileAddress(range.begin)));
            split.into_iter().for_each(&mut visit);
        }
    }

    fn unit(&self, address: FileAddress) -> Option<UnitRef<'_, Reader<'a>>> {
        self.finish(self.context.find_dwarf_and_unit(probe(address)))
    }

    /// Gives a lookup the split units that it asks for.
    fn finish<L: LookupContinuation<Buf = Reader<'a>>>(&self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(found) => return found,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load).map(Arc::new))
                }
            }
        }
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
