//! Makes the frames of an address from its symbol and its debug data, under their authors' names.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::calls::{CallFacts, Layer};
use super::cython_lines::CythonLines;
use super::demangle::{bare, demangle, text};
use super::dwarf::{DebugFrame, Dwarf};
use super::{DebugFiles, SourceFrame, cython, fortran, mypyc, openmp, symtab};
use crate::FileAddress;
use crate::binary::{Elf, Symbol};

/// OpenMP regions within regions.
const MAX_NESTING: usize = 8;
/// A module is one C file, unless several were linked together.
const MAX_CYTHON_FILES: usize = 64;

pub(super) struct Frames<'a, 'd> {
    /// The module first, and then any other files with its symbols.
    sources: &'a [&'a Elf],
    dwarf: Option<&'a Dwarf<'d>>,
    files: &'a DebugFiles<'d>,
    /// By its start and its symbol, each function's name and file.
    functions: FxHashMap<(FileAddress, &'a [u8]), SourceFrame>,
    cython_entries: OnceCell<cython::Entries>,
    mypyc_functions: OnceCell<mypyc::Functions>,
    cython_lines: FxHashMap<String, CythonLines>,
    has_fortran_runtime: OnceCell<bool>,
}

/// What is known of the code that a symbol belongs to.
#[derive(Clone, Copy)]
struct Origin {
    address: FileAddress,
    /// `None` without debug data.
    is_fortran: Option<bool>,
}

impl<'a, 'd> Frames<'a, 'd> {
    pub fn new(sources: &'a [&'a Elf], dwarf: Option<&'a Dwarf<'d>>, files: &'a DebugFiles<'d>) -> Self {
        let (functions, cython_entries, mypyc_functions, cython_lines, has_fortran_runtime) = Default::default();
        Self { sources, dwarf, files, functions, cython_entries, mypyc_functions, cython_lines, has_fortran_runtime }
    }

    fn debug_frames(&self, address: FileAddress) -> Vec<DebugFrame> {
        self.dwarf.map(|dwarf| dwarf.frames(address)).unwrap_or_default()
    }

    /// Outermost first. `symbol` is the one that covers `address`.
    pub fn at(&mut self, address: FileAddress, symbol: Option<Symbol<'a>>) -> Vec<SourceFrame> {
        let mut frames: Vec<SourceFrame> = Vec::new();
        for (depth, found) in self.debug_frames(address).into_iter().enumerate() {
            let is_inner_region = depth > 0 && openmp::outlined(bare(&found.symbol)).is_some();
            let frame = self.described(found, address, depth > 0 || symbol.is_none());
            match frames.last_mut() {
                // An inlined region is part of the function around it.
                Some(outer) if is_inner_region => outer.line = if frame.file == outer.file { frame.line } else { 0 },
                _ => frames.push(frame),
            }
        }
        if let Some(symbol) = symbol {
            // Symbols have the public alias and the whole path. The file is where the function starts.
            let function = self.function(symbol);
            let line = frames.first().filter(|frame| frame.file == function.file).map_or(0, |frame| frame.line);
            frames.splice(..frames.len().min(1), [SourceFrame { line, ..function }]);
        }
        frames.retain(|frame| !frame.name.is_empty());
        frames.dedup_by(|callee, caller| caller.wraps(callee).then(|| std::mem::swap(caller, callee)).is_some());
        frames
    }

    /// The name for one of the symbols of the function that starts at `address`.
    pub fn name_at(&self, symbol: &str, address: FileAddress) -> String {
        let is_fortran = self.debug_frames(address).first().map(|frame| frame.is_fortran);
        self.name(symbol, Origin { address, is_fortran }).0
    }

    fn function(&mut self, symbol: Symbol<'a>) -> SourceFrame {
        let key @ (start, _) = (symbol.address(), symbol.name());
        if !self.functions.contains_key(&key) {
            let at_start = self.debug_frames(start).into_iter().next();
            let origin = Origin { address: start, is_fortran: at_start.as_ref().map(|frame| frame.is_fortran) };
            let (name, layer) = self.name(&text(symbol.name()), origin);
            let file = at_start.map(|frame| self.described(frame, start, false).file).unwrap_or_default();
            let calls = CallFacts { layer, ..CallFacts::default() };
            self.functions.insert(key, SourceFrame { name, file, line: 0, calls });
        }
        self.functions[&key].clone()
    }

    fn described(&mut self, found: DebugFrame, address: FileAddress, needs_name: bool) -> SourceFrame {
        let DebugFrame { symbol, is_fortran, mut file, mut line } = found;
        let origin = Origin { address, is_fortran: Some(is_fortran) };
        let (name, layer) = if needs_name { self.name(&symbol, origin) } else { Default::default() };
        if symbol.contains(cython::PREFIX) && [".c", ".cpp", ".cxx", ".cc"].iter().any(|ending| file.ends_with(ending))
        {
            let function = demangle(symbol.as_bytes());
            if self.cython_name(&function).is_some() {
                if self.cython_lines.len() < MAX_CYTHON_FILES && !self.cython_lines.contains_key(&file) {
                    self.cython_lines.insert(file.clone(), CythonLines::read(&file, self.files));
                }
                if let Some((source, number)) =
                    self.cython_lines.get(&file).and_then(|lines| lines.origin(&function, line))
                {
                    (file, line) = (source.to_owned(), number);
                }
            }
        }
        SourceFrame { name, file, line, calls: CallFacts { layer, ..CallFacts::default() } }
    }

    fn name(&self, symbol: &str, origin: Origin) -> (String, Layer) {
        self.nested_name(symbol, origin, 0)
    }

    fn nested_name(&self, symbol: &str, origin: Origin, depth: usize) -> (String, Layer) {
        let plain = bare(symbol);
        let (name, layer) = match openmp::outlined(plain).filter(|_| depth < MAX_NESTING) {
            Some(openmp::Outlined { parent, label }) => {
                let parent = match parent.filter(|_| label.is_some()) {
                    Some(parent) => Some(self.nested_name(parent, origin, depth + 1).0),
                    None => self.referrer(origin.address, depth + 1),
                };
                match (parent, label) {
                    (Some(parent), Some(label)) => (format!("{parent} {label}"), Layer::Wrapper),
                    (None, Some(label)) => (label, Layer::Wrapper),
                    (region, None) => (region.unwrap_or_else(|| plain.to_owned()), Layer::Body),
                }
            }
            None => {
                let name = demangle(symbol.as_bytes());
                let compiled = self.cython_name(&name).or_else(|| mypyc::demangle(&name, || self.mypyc_functions()));
                compiled.unwrap_or_else(|| (self.fortran_name(&name, origin).unwrap_or(name), Layer::Body))
            }
        };
        (name, if layer == Layer::Body && symbol.contains(".part.") && plain != symbol { Layer::Part } else { layer })
    }

    /// The name of the function that starts the OpenMP region at `address`.
    fn referrer(&self, address: FileAddress, depth: usize) -> Option<String> {
        let symbol_at = |address| symtab::lookup(self.sources, &[address]).pop()?;
        let region = symbol_at(address)?.address();
        let reference = openmp::reference_to(self.sources[0], region)?;
        // That function may have been inlined, and so may others into it from headers.
        let file = self.debug_frames(region).into_iter().next().map(|frame| frame.file);
        let is_parent =
            |frame: &DebugFrame| Some(&frame.file) == file.as_ref() && openmp::outlined(&frame.symbol).is_none();
        let inlined = self.debug_frames(reference).into_iter().skip(1).rfind(is_parent).map(|frame| frame.symbol);
        let symbol = inlined.or_else(|| Some(text(symbol_at(reference)?.name())))?;
        Some(self.nested_name(&symbol, Origin { address: reference, is_fortran: Some(false) }, depth).0)
    }

    fn symbols(&self) -> impl Iterator<Item = Symbol<'a>> {
        let tables = self.sources.iter().flat_map(|elf| elf.all_symbols().into_iter().chain(elf.dynamic_symbols()));
        tables.flat_map(|table| table.iter())
    }

    fn cython_name(&self, name: &str) -> Option<(String, Layer)> {
        let entries = || {
            let finder = memchr::memmem::Finder::new(cython::ENTRY);
            let names = self.symbols().filter(|symbol| finder.find(symbol.name()).is_some());
            names.filter_map(|symbol| Some(demangle(symbol.name()).split_once(cython::ENTRY)?.1.to_owned())).collect()
        };
        name.starts_with(cython::PREFIX).then(|| cython::demangle(name, self.cython_entries.get_or_init(entries)))?
    }

    fn mypyc_functions(&self) -> &mypyc::Functions {
        self.mypyc_functions.get_or_init(|| {
            let paths = self.symbols().filter_map(|symbol| symbol.name().strip_prefix(mypyc::BODY.as_bytes()));
            paths.map(|path| mypyc::dotted(bare(&text(path)))).collect()
        })
    }

    fn fortran_name(&self, name: &str, origin: Origin) -> Option<String> {
        if fortran::MAIN_PROGRAMS.contains(&name) {
            return self.dwarf?.main_program(origin.address);
        }
        let is_runtime = |symbol: Symbol<'_>| {
            [&b"_gfortran_"[..], b"_FortranA", b"for_set_reentrancy"].iter().any(|name| symbol.name().starts_with(name))
        };
        let has_runtime = || *self.has_fortran_runtime.get_or_init(|| self.symbols().any(is_runtime));
        fortran::undecorated(name).filter(|_| origin.is_fortran.unwrap_or_else(has_runtime)).map(str::to_owned)
    }
}
