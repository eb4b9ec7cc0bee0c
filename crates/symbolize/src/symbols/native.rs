//! Resolves addresses in one ELF file, from the best source that has them.

use typed_arena::Arena;

use super::demangle::demangle;
use super::dwarf::Dwarf;
use super::folded_code::{FoldedCode, call_target};
use super::frames::Frames;
use super::{DebugFiles, Resolved, Search, named, stubs, symtab, unnamed};
use crate::FileAddress;
use crate::binary::go::GoTable;
use crate::binary::{Elf, Module, Symbol};
use crate::unwind::CallFrameIndex;

pub(super) fn resolve(
    module: &Module,
    elf: &Elf,
    addresses: &[FileAddress],
    search: &Search,
    warnings: &mut Vec<String>,
) -> Vec<Resolved> {
    let path = module.path.display();
    if elf.has_changed() {
        warnings.push(format!(
            "{path} was overwritten during the recording, so its frames have no names; replace files by renaming"
        ));
        return unnamed(addresses);
    }
    if let Some(damage) = &elf.damage {
        warnings.push(format!("{path} is damaged ({damage}), so its own names are lost; reinstall it or give its debug file with --debug-dir"));
    }
    let files = DebugFiles::new(module, elf, search);
    let separate = files.separate();
    let mini = if separate.is_none() && elf.all_symbols().is_none() { files.embedded() } else { None };
    let sources: Vec<&Elf> = [Some(elf), separate.as_ref(), mini.as_ref()].into_iter().flatten().collect();
    let symbols = symtab::lookup(&sources, addresses);

    let arena = Arena::new();
    let dwarf = Dwarf::load(separate.as_ref().unwrap_or(elf), &files, &arena);
    let go = GoTable::of(elf);
    let indexes = std::cell::LazyCell::new(|| CallFrameIndex::all_of(elf));
    let mut named_frames = Frames::new(&sources, dwarf.as_ref(), &files);
    let starts = symbols.iter().flatten().map(Symbol::address);
    let starts = starts.chain(addresses.iter().filter_map(|&address| call_target(elf, address))).collect();
    let folded = FoldedCode::find(&sources, &starts, dwarf.as_ref(), &named_frames);
    let resolved = (addresses.iter().zip(symbols))
        .map(|(&address, symbol)| {
            let function_start = || {
                indexes
                    .iter()
                    .find_map(|index| index.function_around(elf, address))
                    .map(|range| FileAddress(range.start))
            };
            // A symbol with no size ends where unwind data shows that another function starts.
            let symbol = symbol
                .filter(|symbol| symbol.size() != 0 || function_start().is_none_or(|start| start <= symbol.address()));
            let frames = folded.frames_at(address, symbol, &mut named_frames);
            if !frames.is_empty() {
                return Resolved::Named(frames);
            }
            let start = function_start().unwrap_or(address);
            let name = (go.as_ref().and_then(|go| go.function_at(address)).map(|function| demangle(function.name)))
                .or_else(|| stubs::plt_name(elf, address))
                .or_else(|| (module.path.as_os_str() == Module::VDSO).then(|| stubs::thunk_name(elf, start)).flatten());
            name.map_or(Resolved::Unnamed(start), named)
        })
        .collect();
    warnings.append(&mut files.take_warnings());
    elf.release();
    resolved
}
