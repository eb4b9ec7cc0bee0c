//! Hashes the contents of a code object, for the versions in which it has no serial number.

use bytemuck::{Pod, Zeroable};

use super::Fields;
use super::code::characters_of;
use super::layout::Layout;
use crate::memory::{Memory, PAGE_BYTES};
use crate::mix;

/// How much of each part is hashed.
const PART_BYTES: u16 = 32;

/// The parts of the code object that was hashed last. The frames of a stack share many, such as their file, and each
/// read costs as much as five frames. They hold for one sample, in which an address is one object.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Digests {
    name: Part,
    file: Part,
    lines: Part,
    constants: Part,
    names: Part,
    /// Whether `file` is one like `<string>`.
    has_no_file: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Part {
    address: u64,
    digest: u64,
}

impl Digests {
    #[inline(always)]
    pub fn forget(&mut self) {
        (self.name.address, self.file.address, self.lines.address) = (0, 0, 0);
        (self.constants.address, self.names.address) = (0, 0);
    }

    /// Hashes the ends of the name and the file, where generated ones differ. Two strings that were given to `exec`
    /// have the same of both, so for them it also hashes the starts of the line table, the constants and the names.
    #[inline(always)]
    pub fn of(&mut self, layout: &Layout, code: &Fields, spare: &mut Fields, memory: &mut impl Memory) -> u64 {
        if self.name.moves_to(code.at(layout.code_name)) {
            self.name.digest = string_digest(layout, self.name.address, spare, memory);
        }
        if self.file.moves_to(code.at(layout.code_file)) {
            self.file.digest = string_digest(layout, self.file.address, spare, memory).rotate_left(17);
            self.has_no_file = (spare.at(layout.string_ascii_data) as u8 == b'<').into();
        }
        if self.has_no_file == 0 {
            return mix(self.name.digest, self.file.digest);
        }
        if self.lines.moves_to(code.at(layout.code_line_table)) {
            self.lines.digest = start_digest(layout, self.lines.address, layout.bytes_data, 1, spare, memory);
        }
        if self.constants.moves_to(code.at(layout.code_constants)) {
            self.constants.digest = start_digest(layout, self.constants.address, layout.tuple_items, 8, spare, memory);
        }
        if self.names.moves_to(code.at(layout.code_names)) {
            self.names.digest = start_digest(layout, self.names.address, layout.tuple_items, 8, spare, memory);
        }
        let body = mix(mix(self.lines.digest, self.constants.digest), self.names.digest);
        mix(mix(self.name.digest, self.file.digest), body)
    }
}

impl Part {
    /// True if its digest is not yet known.
    #[inline(always)]
    fn moves_to(&mut self, address: u64) -> bool {
        core::mem::replace(&mut self.address, address) != address
    }
}

/// Loads an object's header with the first bytes after it, in one read unless the memory ends before those do.
#[inline(always)]
fn load_start(object: u64, header_bytes: u16, spare: &mut Fields, memory: &mut impl Memory) -> bool {
    let wanted = header_bytes.wrapping_add(PART_BYTES);
    spare.load(memory, object, wanted) || {
        let in_page = (PAGE_BYTES - object % PAGE_BYTES) as u16;
        in_page >= header_bytes && spare.load(memory, object, in_page.min(wanted))
    }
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
    if !load_start(object, items_offset, spare, memory) {
        return 0;
    }
    part_digest(spare, items_offset, spare.at(layout.object_size).wrapping_mul(item_bytes))
}

#[inline(always)]
fn string_digest(layout: &Layout, string: u64, spare: &mut Fields, memory: &mut impl Memory) -> u64 {
    let mut start = layout.string_ascii_data;
    let located = load_start(string, start, spare, memory).then(|| characters_of(layout, string, spare, memory));
    let Some(characters) = located.flatten() else { return 0 };
    let length = characters.length.min(PART_BYTES.into());
    let tail = characters.address.wrapping_add(characters.length - length);
    // Most names are short enough to have come with their header.
    if tail != string.wrapping_add(start.into()) {
        start = 0;
        if !spare.load(memory, tail, length as u16) {
            return 0;
        }
    }
    part_digest(spare, start, characters.length)
}

/// Hashes `length`, and as many bytes as that, up to [`PART_BYTES`]. `start` is a multiple of 8.
#[inline(always)]
fn part_digest(spare: &Fields, start: u16, length: u64) -> u64 {
    let (mut hash, mut left) = (length, length);
    for &word in &spare.0[usize::from(start) / 8 % 16..][..usize::from(PART_BYTES) / 8] {
        if left < 8 {
            return mix(hash, word & ((1 << (8 * left)) - 1));
        }
        (hash, left) = (mix(hash, word), left - 8);
    }
    hash
}
