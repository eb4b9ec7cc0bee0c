//! Identifies and describes code objects.
//!
//! An address does not identify one: code from `exec` is freed, and the next takes its place.
//! From 3.12 each has a serial number. Before that even its strings can land on the old
//! addresses, so only their contents tell the two apart, and [`super::digests`] hashes them.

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
pub(super) fn characters_of(
    layout: &Layout,
    string: u64,
    header: &Fields,
    memory: &mut impl Memory,
) -> Option<Characters> {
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
