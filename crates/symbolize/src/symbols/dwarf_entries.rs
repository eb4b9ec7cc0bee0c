//! What names need of a DWARF unit's entries beyond the frames at an address.

use std::collections::BTreeSet;

use gimli::{AttributeValue, DebuggingInformationEntry, UnitOffset, UnitRef, constants as dw};

use super::dwarf::Reader;

type Entry<'a, 'b> = DebuggingInformationEntry<'b, 'b, Reader<'a>>;

/// An entry may refer to an abstract one, and that to a declaration. A damaged one may refer to itself.
const MAX_REFERENCES: usize = 8;

fn value<'a>(entry: &Entry<'a, '_>, name: gimli::DwAt) -> Option<AttributeValue<Reader<'a>>> {
    entry.attr_value(name).ok()?
}

fn text<'a>(unit: UnitRef<'_, Reader<'a>>, entry: &Entry<'a, '_>, name: gimli::DwAt) -> Option<&'a [u8]> {
    Some(unit.attr_string(value(entry, name)?).ok()?.slice())
}

/// An assembler describes each alias as a function of its own.
fn is_assembly(root: &Entry<'_, '_>) -> bool {
    value(root, dw::DW_AT_language) == Some(AttributeValue::Language(dw::DW_LANG_Mips_Assembler))
}

/// Calls `visit` for each function at the top level of the unit that is not merely declared, with its
/// name and whether it is Fortran's main program.
pub(super) fn for_each_definition<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    mut visit: impl FnMut(&'a [u8], bool),
) -> Option<()> {
    let mut tree = unit.entries_tree(None).ok()?;
    let root = tree.root().ok()?;
    if is_assembly(root.entry()) {
        return None;
    }
    let mut children = root.children();
    while let Some(child) = children.next().ok()? {
        let entry = child.entry();
        if entry.tag() == dw::DW_TAG_subprogram && value(entry, dw::DW_AT_declaration).is_none() {
            let is_main = value(entry, dw::DW_AT_main_subprogram).is_some();
            text(unit, entry, dw::DW_AT_name).into_iter().for_each(|name| visit(name, is_main));
        }
    }
    Some(())
}

/// Calls `visit` with the address and the symbol of each function that begins at one of `starts`.
pub(super) fn for_each_function_at<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    starts: &BTreeSet<u64>,
    mut visit: impl FnMut(u64, &'a [u8]),
) -> Option<()> {
    let mut entries = unit.entries();
    entries.next_dfs().ok()?;
    if is_assembly(entries.current()?) {
        return None;
    }
    while let Some((_, entry)) = entries.next_dfs().ok()? {
        if entry.tag() == dw::DW_TAG_subprogram
            && let Ok(mut ranges) = unit.die_ranges(entry)
        {
            for range in std::iter::from_fn(|| ranges.next().ok()?).filter(|range| starts.contains(&range.begin)) {
                let symbol = symbol_of(unit, AttributeValue::UnitRef(entry.offset()), MAX_REFERENCES);
                symbol.into_iter().for_each(|symbol| visit(range.begin, symbol));
            }
        }
    }
    Some(())
}

/// The symbol that the source calls in `function`, at the call that returns to `return_address`.
pub(super) fn callee<'a>(unit: UnitRef<'_, Reader<'a>>, function: UnitOffset, return_address: u64) -> Option<&'a [u8]> {
    let mut entries = unit.entries_at_offset(function).ok()?;
    entries.next_dfs().ok()?;
    let mut depth = 0;
    while let Some((step, entry)) = entries.next_dfs().ok()? {
        depth += step;
        let (address, origin) = match entry.tag() {
            _ if depth <= 0 => return None,
            dw::DW_TAG_call_site => (dw::DW_AT_call_return_pc, dw::DW_AT_call_origin),
            dw::DW_TAG_GNU_call_site => (dw::DW_AT_low_pc, dw::DW_AT_abstract_origin),
            _ => continue,
        };
        if value(entry, address).and_then(|address| unit.attr_address(address).ok()?) == Some(return_address) {
            return symbol_of(unit, value(entry, origin)?, MAX_REFERENCES);
        }
    }
    None
}

fn symbol_of<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    reference: AttributeValue<Reader<'a>>,
    hops: usize,
) -> Option<&'a [u8]> {
    let hops = hops.checked_sub(1)?;
    let (dwarf, offset) = match reference {
        AttributeValue::UnitRef(offset) => {
            let entry = unit.entry(offset).ok()?;
            let origin = || value(&entry, dw::DW_AT_abstract_origin).or_else(|| value(&entry, dw::DW_AT_specification));
            return text(unit, &entry, dw::DW_AT_linkage_name)
                .or_else(|| symbol_of(unit, origin()?, hops))
                .or_else(|| text(unit, &entry, dw::DW_AT_name));
        }
        AttributeValue::DebugInfoRef(offset) => (unit.dwarf, offset),
        AttributeValue::DebugInfoRefSup(offset) => (unit.dwarf.sup()?, offset),
        _ => return None,
    };
    let mut headers = dwarf.units();
    let (offset, header) = std::iter::from_fn(|| headers.next().ok()?)
        .find_map(|header| Some((offset.to_unit_offset(&header)?, header)))?;
    symbol_of(dwarf.unit(header).ok()?.unit_ref(dwarf), AttributeValue::UnitRef(offset), hops)
}
