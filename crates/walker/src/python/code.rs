//! Identifies and describes code objects.
//!
//! An address does not identify one: code from `exec` is freed, and the next takes its place.
//! From 3.12 each has a serial number. Before that even its strings can land on the old
//! addresses, so only their contents tell the two apart, which costs more reads.

use super::layout::Layout;
use super::{Code, Fields, Text};
use crate::memory::Memory;
use crate::mix;

/// Hashes what a single read of the code object shows.
#[inline(always)]
pub fn fingerprint(layout: &Layout, salt: u64, address: u64, code: &Fields) -> u64 {
    let serial = if layout.code_version == 0 { 0 } else { code.at(layout.code_version) << 32 };
    let mut hash = mix(salt, address);
    hash = mix(hash, code.at(layout.code_name));
    hash = mix(hash, code.at(layout.code_file));
    hash = mix(hash, code.at(layout.code_line_table));
    mix(hash, serial | (code.at(layout.code_first_line) & 0xffff_ffff))
}

/// Hashes the ends of the code object's name and file, where generated ones differ.
#[inline(always)]
pub fn names_digest(layout: &Layout, code: &Fields, spare: &mut Fields, memory: &mut impl Memory) -> u64 {
    mix(
        string_digest(layout, code.at(layout.code_name), spare, memory),
        string_digest(layout, code.at(layout.code_file), spare, memory).rotate_left(17),
    )
}

/// Whether the file that [`names_digest`] has just read is one like `<string>`.
#[inline(always)]
pub fn had_no_file(layout: &Layout, spare: &Fields) -> bool {
    spare.at(layout.string_ascii_data) as u8 == b'<'
}

/// Hashes the starts of the line table, the constants and the names. Two strings that were given to `exec`
/// have the same name and file, and differ only there.
#[inline(always)]
pub fn body_digest(layout: &Layout, code: &Fields, spare: &mut Fields, memory: &mut impl Memory) -> u64 {
    let lines = start_digest(layout, code.at(layout.code_line_table), layout.bytes_data, 1, spare, memory);
    let constants = start_digest(layout, code.at(layout.code_constants), layout.tuple_items, 8, spare, memory);
    let names = start_digest(layout, code.at(layout.code_names), layout.tuple_items, 8, spare, memory);
    mix(mix(lines, constants), names)
}

/// Hashes the length and the first items of a tuple or of bytes.
#[inline(always)]
fn start_digest(
    layout: &Layout,
    object: u64,
    items_offset: u16,
    item_bytes: u64,
    spare: &mut Fields,
    memory: &mut impl Memory,
) -> u64 {
    let length = memory.word(object.wrapping_add(layout.object_size.into())).unwrap_or(0).wrapping_mul(item_bytes);
    (spare.0[0], spare.0[1], spare.0[2], spare.0[3]) = (0, 0, 0, 0);
    spare.load(memory, object.wrapping_add(items_offset.into()), length.min(32) as u16);
    mix(mix(mix(mix(length, spare.0[0]), spare.0[1]), spare.0[2]), spare.0[3])
}

#[inline(always)]
fn string_digest(layout: &Layout, string: u64, spare: &mut Fields, memory: &mut impl Memory) -> u64 {
    const TAIL_BYTES: u16 = 32;
    // Most names are short enough to come with their header, which halves the reads.
    let has_start = spare.load(memory, string, layout.string_ascii_data.wrapping_add(TAIL_BYTES));
    let located =
        if has_start { characters_of(layout, string, spare, memory) } else { locate(layout, string, spare, memory) };
    let Some(characters) = located else { return 0 };
    let (length, mut start) = (characters.length.min(TAIL_BYTES.into()), layout.string_ascii_data);
    let tail = characters.address.wrapping_add(characters.length - length);
    if !has_start || tail != string.wrapping_add(start.into()) {
        start = 0;
        if !spare.load(memory, tail, length as u16) {
            return 0;
        }
    }
    [0, 8, 16, 24].into_iter().fold(characters.length, |hash, offset: u16| {
        let unused_bytes = u64::from(offset + 8).saturating_sub(length);
        mix(hash, spare.at(start.wrapping_add(offset)).checked_shl(8 * unused_bytes as u32).unwrap_or(0))
    })
}

/// Fills in `record`'s names and lines from the code object whose start is in `code`.
#[inline(always)]
pub fn describe(layout: &Layout, code: &Fields, record: &mut Code, spare: &mut Fields, memory: &mut impl Memory) {
    record.first_line = code.at(layout.code_first_line) as u32;
    record.whole = 1;
    if !copy_string(layout, code.at(layout.code_name), &mut record.name, spare, memory) {
        record.whole = 0;
    }
    if !copy_string(layout, code.at(layout.code_file), &mut record.file, spare, memory) {
        record.whole = 0;
    }
    let table = code.at(layout.code_line_table);
    record.line_table_length = 0;
    if let Some(length) = memory.word(table.wrapping_add(layout.object_size.into())) {
        let length = length.min(record.line_table.len() as u64);
        if memory.read(table.wrapping_add(layout.bytes_data.into()), &mut record.line_table, length as usize) {
            record.line_table_length = length;
            return;
        }
    }
    record.whole = 0;
}

/// Describes the code object at `record.address`.
pub fn describe_at(layout: &Layout, record: &mut Code, memory: &mut impl Memory) {
    let (mut code, mut spare) = (Fields([0; 32]), Fields([0; 32]));
    record.whole = 0;
    if code.load(memory, record.address, layout.code_bytes) {
        describe(layout, &code, record, &mut spare, memory);
    }
}

pub struct Characters {
    pub address: u64,
    /// In bytes.
    pub length: u64,
    pub width: u64,
}

/// Finds the characters of a string. `header` is a buffer.
#[inline(always)]
pub fn locate(layout: &Layout, string: u64, header: &mut Fields, memory: &mut impl Memory) -> Option<Characters> {
    header.load(memory, string, layout.string_ascii_data).then(|| characters_of(layout, string, header, memory))?
}

#[inline(always)]
fn characters_of(layout: &Layout, string: u64, header: &Fields, memory: &mut impl Memory) -> Option<Characters> {
    let state = header.at(layout.string_state);
    let width = state >> (layout.string_width_bit % 32) & 7;
    let after_wide_header = string.wrapping_add(layout.string_wide_data.into());
    let address = if state >> (layout.string_compact_bit % 32) & 1 == 0 {
        // An instance of a subclass of `str` points to its characters.
        memory.word(after_wide_header)?
    } else if state >> (layout.string_ascii_bit % 32) & 1 == 0 {
        after_wide_header
    } else {
        string.wrapping_add(layout.string_ascii_data.into())
    };
    Some(Characters { address, length: header.at(layout.string_length).wrapping_mul(width), width })
}

#[inline(always)]
fn copy_string(layout: &Layout, string: u64, text: &mut Text, spare: &mut Fields, memory: &mut impl Memory) -> bool {
    text.length = 0;
    let Some(characters) = locate(layout, string, spare, memory) else { return false };
    let length = characters.length.min(text.bytes.len() as u64);
    text.width = characters.width as u32;
    let copied = memory.read(characters.address, &mut text.bytes, length as usize);
    if copied {
        text.length = length as u32;
    }
    copied
}
