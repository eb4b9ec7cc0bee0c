//! Finds code that several functions share, because a linker or compiler folded identical ones.
//!
//! Such functions have symbols at one address. So have the aliases of one function, such as `malloc` and
//! `__libc_malloc`, which keep their one name. C++ and Rust have no aliases to speak of. In C, a folded
//! function has a definition in the debug data and an alias has none. Without debug data, an alias is
//! told by being weak or by its reserved name.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::demangle::{bare, text};
use super::dwarf::Dwarf;
use crate::FileAddress;
use crate::binary::{Elf, Symbol};

/// Empty functions can fold by the thousand.
const MAX_SYMBOLS_AT_ONE_ADDRESS: usize = 1024;

/// The symbols of the functions at each of `starts` that has more than one.
pub(super) fn find<'a>(
    files: &[&'a Elf],
    starts: &FxHashSet<FileAddress>,
    dwarf: Option<&Dwarf<'_>>,
) -> FxHashMap<FileAddress, Vec<String>> {
    let mut groups = FxHashMap::<_, Vec<Symbol<'a>>>::default();
    let tables = files.iter().filter_map(|elf| elf.all_symbols().or_else(|| elf.dynamic_symbols()));
    for symbol in tables.flat_map(|table| table.iter()) {
        if symbol.is_function() && symbol.size() != 0 && symbol.is_defined() && starts.contains(&symbol.address()) {
            let group = groups.entry(symbol.address()).or_default();
            group.extend(Some(symbol).filter(|_| group.len() < MAX_SYMBOLS_AT_ONE_ADDRESS));
        }
    }
    let linker_folds = files.iter().any(|elf| is_from_folding_linker(elf));
    let everywhere = LazyCell::new(|| dwarf.map(|dwarf| dwarf.defined_functions(None)).unwrap_or_default());
    groups.retain(|&start, group| {
        // Assembly may have several entry points into one body.
        let size = group.iter().map(Symbol::size).max();
        group.retain(|symbol| Some(symbol.size()) == size && !is_allocator(symbol));
        group.sort_by_cached_key(name_of);
        group.dedup_by_key(|symbol| name_of(symbol));
        if group.len() > 1 && !group.iter().all(is_mangled) {
            // A compiler folds only the local functions of one source file.
            group.retain(|symbol| is_mangled(symbol) || linker_folds || symbol.is_local());
            match dwarf.filter(|dwarf| group.len() > 1 && dwarf.covers(start)) {
                Some(dwarf) => {
                    let here = LazyCell::new(|| dwarf.defined_functions(Some(start)));
                    let defined: &FxHashSet<_> = if linker_folds { &everywhere } else { &here };
                    group.retain(|symbol| is_mangled(symbol) || defined.contains(name_of(symbol).as_bytes()));
                }
                None => {
                    group.retain(|symbol| is_mangled(symbol) || !(symbol.is_weak() || symbol.name().starts_with(b"_")))
                }
            }
        }
        group.len() > 1
    });
    let mut found: FxHashMap<_, Vec<_>> =
        groups.into_iter().map(|(start, group)| (start, group.iter().map(name_of).collect())).collect();
    // Gold drops the symbol of a local function that it folds, but its debug data moves along.
    if let Some(dwarf) = dwarf.filter(|_| files.iter().any(|elf| is_from_gold(elf))) {
        for (start, symbols) in dwarf.functions_at(starts) {
            if symbols.len() > found.get(&start).map_or(1, Vec::len) {
                found.insert(start, symbols.into_iter().take(MAX_SYMBOLS_AT_ONE_ADDRESS).map(text).collect());
            }
        }
    }
    found
}

fn name_of(symbol: &Symbol<'_>) -> String {
    bare(&text(symbol.name())).to_owned()
}

fn is_mangled(symbol: &Symbol<'_>) -> bool {
    let name = symbol.name();
    [&b"_Z"[..], b"_R", b"_Q"].iter().any(|prefix| name.starts_with(prefix))
        || memchr::memmem::find(name, b"_MOD_").is_some()
}

/// Allocators make all forms of `operator new` and `operator delete` aliases of a few functions.
fn is_allocator(symbol: &Symbol<'_>) -> bool {
    [b"_Znw", b"_Zna", b"_Zdl", b"_Zda"].iter().any(|prefix| symbol.name().starts_with(*prefix))
}

/// GNU ld cannot fold, and is the one linker that leaves no mark.
fn is_from_folding_linker(elf: &Elf) -> bool {
    let comment = elf.section_data(".comment").unwrap_or_default();
    let comment = text(comment);
    comment.contains("Linker: ") || comment.contains("mold ") || is_from_gold(elf)
}

fn is_from_gold(elf: &Elf) -> bool {
    elf.section(".note.gnu.gold-version").is_some()
}
