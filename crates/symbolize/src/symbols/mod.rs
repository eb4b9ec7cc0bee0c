//! Gives addresses their function names, inlined frames and source lines.

mod calls;
mod cython;
mod cython_lines;
mod debug_directory;
mod debug_files;
mod debuginfod;
mod demangle;
mod dwarf;
mod dwarf_entries;
mod folded_code;
mod folding;
mod fortran;
mod frames;
mod itanium;
mod jit;
mod mypyc;
mod native;
mod nearest;
mod openmp;
mod stubs;
mod symtab;

use std::path::PathBuf;

pub use calls::{CallFacts, Layer};
pub use debug_files::DebugFiles;
pub use demangle::demangle;
pub use jit::{
    Entry as JitEntry, History as JitHistory, Sighting, dump as jitdump, perf_map, resolve as resolve_generated,
};
pub(crate) use stubs::import_at_slot;
pub use symtab::function_start;

use crate::FileAddress;
use crate::binary::{Contents, Module};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFrame {
    pub name: String,
    /// Empty where it is not known.
    pub file: String,
    /// 0 where it is not known.
    pub line: u32,
    pub calls: CallFacts,
}

#[derive(Clone, Debug)]
pub enum Resolved {
    /// The function and those inlined into it, outermost first.
    Named(Vec<SourceFrame>),
    /// The start of the function where unwind data gives it, and else the address itself.
    Unnamed(FileAddress),
}

/// Where to look for separate debug files.
#[derive(Default)]
pub struct Search {
    pub debug_dirs: Vec<PathBuf>,
    pub debuginfod: debuginfod::Servers,
}

impl Search {
    pub fn new(debug_dirs: Vec<PathBuf>) -> Self {
        Self { debug_dirs, debuginfod: debuginfod::Servers::from_environment() }
    }
}

/// Resolves each of `addresses`, which must be sorted. Generated code takes [`resolve_generated`].
pub fn resolve(
    module: &Module,
    addresses: &[FileAddress],
    search: &Search,
    warnings: &mut Vec<String>,
) -> Vec<Resolved> {
    match &module.contents {
        Contents::Elf(elf) => native::resolve(module, elf, addresses, search, warnings),
        Contents::Generated(_) => unnamed(addresses),
        Contents::Unreadable(reason) => {
            warnings.push(format!("cannot read {}, so its frames have no names: {reason}", module.path.display()));
            unnamed(addresses)
        }
    }
}

/// A kernel address with no symbol is not shown, since it would give away where the kernel lies.
pub fn in_kernel(symbol: Option<&[u8]>) -> Resolved {
    symbol.map_or(Resolved::Unnamed(FileAddress(0)), |symbol| named(demangle::demangle(symbol)))
}

pub fn unnamed(addresses: &[FileAddress]) -> Vec<Resolved> {
    addresses.iter().copied().map(Resolved::Unnamed).collect()
}

fn named(name: String) -> Resolved {
    Resolved::Named(vec![SourceFrame { name, ..SourceFrame::default() }])
}
