//! Finds where to probe the functions with which a file allocates and frees memory.

use std::collections::{BTreeMap, BTreeSet};

use crate::FileAddress;
use crate::binary::Elf;
use crate::symbols::import_at_slot;
use crate::unwind::MachineCode;

/// What a probe does. Each entry is named after a function with the same arguments.
///
/// This is the order in which to attach them: then no block is seen whose release or return could be missed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Probe {
    Free,
    Munmap,
    /// The kernel runs it when the function has returned, for which it replaces the return address.
    Return,
    /// A return instruction of `operator new`. An exception could not pass a replaced return address.
    LeaveNew,
    Malloc,
    New,
    Calloc,
    Realloc,
    Reallocarray,
    Memalign,
    PosixMemalign,
    Mmap,
    Mremap,
}

/// For each probe, its offsets in the file.
#[derive(Default)]
pub struct ProbeSites(pub BTreeMap<Probe, BTreeSet<u64>>);

/// Each with the number of arguments that the probe reads.
const FUNCTIONS: [(Probe, usize, &[&str]); 10] = [
    (Probe::Malloc, 1, &["malloc", "valloc", "pvalloc", "mallocx", "zalloc", "malloc_aligned", "zalloc_aligned"]),
    (Probe::Calloc, 2, &["calloc"]),
    (Probe::Realloc, 2, &["realloc", "reallocf", "rallocx", "realloc_aligned"]),
    (Probe::Reallocarray, 3, &["reallocarray"]),
    (Probe::Memalign, 2, &["memalign", "aligned_alloc"]),
    (Probe::PosixMemalign, 3, &["posix_memalign"]),
    (Probe::Free, 1, &["free", "cfree", "dallocx", "sdallocx", "free_sized", "free_aligned_sized", "free_size"]),
    (Probe::Mmap, 4, &["mmap", "mmap64"]),
    (Probe::Mremap, 3, &["mremap"]),
    (Probe::Munmap, 2, &["munmap"]),
];
/// Those of jemalloc, as C and as Rust link it, of tcmalloc and of mimalloc.
const PREFIXES: [&str; 5] = ["", "je_", "_rjem_", "tc_", "mi_"];
/// How the mangled names of `operator new`, and of `operator delete`, start.
const NEW: [&str; 2] = ["_Znwm", "_Znam"];
const DELETE: [&str; 2] = ["_ZdlPv", "_ZdaPv"];
/// These two bound the work for a crafted file. Real allocators have fewer.
const MOST_FUNCTIONS: usize = 256;
const MOST_SITES: usize = 64;

impl ProbeSites {
    /// With `is_program`, functions that it does not export count too, since it may be linked statically.
    pub fn of(elf: &Elf, is_program: bool) -> Self {
        let mut sites = Self::default();
        let exports_malloc = PREFIXES.iter().any(|prefix| elf.exported(&format!("{prefix}malloc")).is_some());
        let tables = [elf.dynamic_symbols().filter(|_| exports_malloc), elf.all_symbols().filter(|_| is_program)];
        let functions = || {
            let symbols = tables.into_iter().flatten().flat_map(|table| table.iter());
            let functions = symbols.filter(|symbol| symbol.is_defined() && symbol.is_function());
            functions.filter_map(|symbol| Some((str::from_utf8(symbol.name()).ok()?, symbol.address())))
        };
        let allocating = functions().filter_map(|(name, entry)| Some((signature_of(name)?, entry)));
        for ((probe, arguments), entry) in allocating.take(MOST_FUNCTIONS) {
            let site = cheapest_site(elf, entry, arguments);
            sites.add(elf, probe, site);
            sites.add(elf, Probe::Return, site.filter(|_| !matches!(probe, Probe::Free | Probe::Munmap)));
        }
        if !sites.has(Probe::Malloc) || !sites.has(Probe::Free) {
            return Self::default();
        }
        // The C++ library's own operators only call `malloc` and `free`.
        if functions().any(|(name, _)| ["mallocx", "je_mallocx", "tc_malloc", "mi_malloc"].contains(&name)) {
            let operators = functions().filter_map(|(name, entry)| Some((entry, operator_called(name)?)));
            let operators: BTreeSet<_> = operators.take(MOST_FUNCTIONS).collect();
            operators.into_iter().for_each(|(entry, probe)| sites.add_operator(elf, probe, entry));
        }
        sites
    }

    fn add_operator(&mut self, elf: &Elf, probe: Probe, entry: FileAddress) {
        self.add(elf, probe, cheapest_site(elf, entry, 1));
        let in_this_file = |slot| Some(import_at_slot(elf, slot).filter(|symbol| symbol.is_defined())?.address().0);
        if let Some(code) = code_around(elf, entry).filter(|_| probe == Probe::New) {
            let returns = code.returns(entry.0, in_this_file).into_iter();
            returns.for_each(|site| self.add(elf, Probe::LeaveNew, Some(FileAddress(site))));
        }
    }

    fn add(&mut self, elf: &Elf, probe: Probe, site: Option<FileAddress>) {
        if let Some(offset) = site.and_then(|site| elf.offset_of(site))
            && self.0.get(&probe).is_none_or(|offsets| offsets.len() < MOST_SITES)
        {
            self.0.entry(probe).or_default().insert(offset);
        }
    }

    fn has(&self, probe: Probe) -> bool {
        self.0.contains_key(&probe)
    }
}

fn signature_of(name: &str) -> Option<(Probe, usize)> {
    let mut bare = PREFIXES.iter().filter_map(|prefix| name.strip_prefix(prefix));
    let &(probe, arguments, _) = bare.find_map(|bare| FUNCTIONS.iter().find(|(.., names)| names.contains(&bare)))?;
    Some((probe, arguments))
}

/// The placement forms allocate and free nothing, and a name with a dot is only a piece of a function.
fn operator_called(name: &str) -> Option<Probe> {
    let rest_after = |starts: [&str; 2]| starts.iter().find_map(|start| name.strip_prefix(start));
    match (rest_after(NEW), rest_after(DELETE)) {
        _ if name.contains('.') => None,
        (Some("Pv"), _) | (_, Some("S_")) | (None, None) => None,
        (Some(_), _) => Some(Probe::New),
        (_, Some(_)) => Some(Probe::Free),
    }
}

fn code_around(elf: &Elf, address: FileAddress) -> Option<MachineCode<'_>> {
    elf.segment_around(address).map(|(start, bytes)| MachineCode { start: start.0, bytes })
}

fn cheapest_site(elf: &Elf, entry: FileAddress, arguments: usize) -> Option<FileAddress> {
    Some(code_around(elf, entry)?.emulated_near_entry(entry.0, arguments).map_or(entry, FileAddress))
}
