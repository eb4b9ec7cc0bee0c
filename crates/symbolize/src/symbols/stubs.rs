//! Names code that has no symbol of its own but plainly belongs to one.

use object::LittleEndian as LE;
use object::elf::{Rela64, SHT_RELA};

use super::demangle::demangle;
use crate::FileAddress;
use crate::binary::{Elf, Symbol};
use crate::unwind::MachineCode;

/// `name@plt`, for an address in a procedure linkage table.
pub(super) fn plt_name(elf: &Elf, address: FileAddress) -> Option<String> {
    let section = elf.sections().iter().find(|section| section.executable && section.contains(address))?;
    if !matches!(section.name.as_str(), ".plt" | ".plt.sec" | ".plt.got" | ".iplt") {
        return None;
    }
    let code = MachineCode { start: section.address, bytes: elf.contents(section)? };
    let imported = || {
        let slot = code.stub_slot(address.0 & !7).or_else(|| code.stub_slot(address.0 & !15))?;
        let name = import_at_slot(elf, slot)?.name();
        (!name.is_empty()).then(|| demangle(name))
    };
    Some(format!("{}@plt", imported().unwrap_or_default()))
}

/// The symbol whose address the dynamic loader stores at `slot`.
pub(crate) fn import_at_slot(elf: &Elf, slot: u64) -> Option<Symbol<'_>> {
    let relocation = (elf.sections().iter().filter(|section| section.kind == SHT_RELA).rev().take(4))
        .filter_map(|section| object::pod::slice_from_all_bytes::<Rela64<LE>>(elf.contents(section)?).ok())
        .flatten()
        .find(|relocation| relocation.r_offset.get(LE) == slot)?;
    elf.dynamic_symbols()?.get(relocation.r_sym(LE, false) as usize)
}

/// The vDSO's exported functions are mere jumps, to code whose own symbols are stripped.
pub(super) fn thunk_name(elf: &Elf, function: FileAddress) -> Option<String> {
    let (start, bytes) = elf.segment_around(function)?;
    let code = MachineCode { start: start.0, bytes };
    (elf.dynamic_symbols()?.iter())
        .filter(|symbol| symbol.is_function() && code.thunk_target(symbol.address().0) == Some(function.0))
        .map(|symbol| demangle(symbol.name()))
        .max_by_key(String::len)
}
