//! Reads strings, tuples, dicts and attributes from a running interpreter.
//!
//! The interpreter is not stopped, so an object may be changed or freed at any moment. Every read
//! checks the object's type and may fail, and one [`Objects`] reads a bounded amount in all.

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;
use sampler_walker::memory::Memory;
use sampler_walker::python::{Fields, code};

use super::Runtime;
use super::code::decode;
use super::layout::Attributes;

/// A block lies within one page, so it is readable either whole or not at all.
pub(super) const BLOCK_BYTES: usize = 1024;
/// Bounds the time that one reader takes, to some tens of milliseconds.
const MOST_READS: u32 = 1 << 18;
const MOST_BLOCKS: usize = 1 << 14;
const MOST_ITEMS: u64 = 1 << 16;
const MOST_STRING_BYTES: u64 = 1 << 16;
const LONGEST_TYPE_NAME_BYTES: u64 = 60;

/// Bits of `tp_flags`.
pub(super) mod flag {
    pub const INLINE_VALUES: u64 = 1 << 2;
    pub const MANAGED_DICT: u64 = 1 << 4;
    pub const HEAP_TYPE: u64 = 1 << 9;
    pub const INT: u64 = 1 << 24;
    pub const TUPLE: u64 = 1 << 26;
    pub const BYTES: u64 = 1 << 27;
    pub const STRING: u64 = 1 << 28;
    pub const DICT: u64 = 1 << 29;
    pub const TYPE: u64 = 1 << 31;
}

/// The address of a Python object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Object(pub(super) u64);

impl Object {
    /// The address of one of its fields.
    pub(super) fn at(self, offset: u16) -> Self {
        Self(self.0.wrapping_add(offset.into()))
    }
}

/// A reader for one short task. It keeps what it has read, so it does not see later changes.
pub struct Objects<'a, M> {
    pub(super) runtime: &'a Runtime,
    pub(super) memory: M,
    blocks: FxHashMap<u64, Option<Box<[u8; BLOCK_BYTES]>>>,
    reads: u32,
}

impl<M: Memory> Memory for Objects<'_, M> {
    fn read<T: Pod>(&mut self, address: u64, into: &mut T, length: usize) -> bool {
        bytemuck::bytes_of_mut(into).get_mut(..length).and_then(|into| self.fill(address, into)).is_some()
    }
}

impl<'a, M: Memory> Objects<'a, M> {
    pub fn new(runtime: &'a Runtime, memory: M) -> Self {
        Self { runtime, memory, blocks: FxHashMap::default(), reads: 0 }
    }

    /// Makes the next reads see the process as it is now.
    pub(super) fn forget(&mut self) {
        self.blocks.clear();
    }

    fn fill(&mut self, mut address: u64, mut into: &mut [u8]) -> Option<()> {
        while !into.is_empty() {
            if self.reads >= MOST_READS || self.blocks.len() >= MOST_BLOCKS {
                return None;
            }
            self.reads += 1;
            let offset = address as usize % BLOCK_BYTES;
            let start = address - offset as u64;
            let block = self.blocks.entry(start).or_insert_with(|| {
                let mut block = Box::new([0; BLOCK_BYTES]);
                self.memory.read(start, &mut *block, BLOCK_BYTES).then_some(block)
            });
            let (now, later) = into.split_at_mut(into.len().min(BLOCK_BYTES - offset));
            now.copy_from_slice(&block.as_ref()?[offset..][..now.len()]);
            (address, into) = (address.wrapping_add(now.len() as u64), later);
        }
        Some(())
    }

    pub(super) fn raw(&mut self, base: Object, offset: impl Into<u64>, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length.min(MOST_STRING_BYTES) as usize];
        self.fill(base.0.wrapping_add(offset.into()), &mut bytes).map(|()| bytes)
    }

    pub(super) fn field(&mut self, base: Object, offset: impl Into<u64>) -> Option<u64> {
        self.word(base.0.wrapping_add(offset.into()))
    }

    /// `None` for a null pointer too.
    pub(super) fn pointer(&mut self, base: Object, offset: impl Into<u64>) -> Option<Object> {
        self.field(base, offset).filter(|&address| address != 0).map(Object)
    }

    pub(super) fn type_of(&mut self, object: Object) -> Option<Object> {
        self.pointer(object, self.runtime.layout.object_type)
    }

    pub(super) fn type_flags(&mut self, class: Object) -> Option<u64> {
        self.field(class, self.runtime.objects.type_flags)
    }

    /// Gives `object` back if its type has this [`flag`].
    pub(super) fn expect(&mut self, object: Object, flag: u64) -> Option<Object> {
        let class = self.type_of(object)?;
        (self.type_flags(class)? & flag != 0).then_some(object)
    }

    /// Whether its type is the built-in one with this name.
    pub(super) fn is_a(&mut self, object: Object, type_name: &str) -> bool {
        let name = self.type_of(object).and_then(|class| self.pointer(class, self.runtime.objects.type_name));
        let name = name.and_then(|name| self.raw(name, 0u8, type_name.len() as u64 + 1));
        name.is_some_and(|name| name.strip_suffix(&[0]) == Some(type_name.as_bytes()))
    }

    pub(super) fn type_name(&mut self, class: Object) -> Option<String> {
        let name = self.pointer(class, self.runtime.objects.type_name)?;
        let bytes =
            (0..LONGEST_TYPE_NAME_BYTES).map_while(|index| self.raw(name, index, 1)?.pop().filter(|&byte| byte != 0));
        Some(String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned())
    }

    /// `runtime` is the address of the runtime's state, in which the main interpreter follows the head of the list.
    pub(super) fn main_interpreter(&mut self, runtime: u64) -> Option<Object> {
        self.pointer(Object(runtime), u32::from(self.runtime.layout.runtime_interpreters) + 8)
    }

    /// `None` unless the main interpreter has imported it.
    pub(super) fn module(&mut self, runtime: u64, name: &str) -> Option<Object> {
        let main = self.main_interpreter(runtime)?;
        let modules = self.pointer(main, self.runtime.objects.interpreter_modules)?;
        self.get(modules, name)
    }

    pub(super) fn string(&mut self, object: Object) -> Option<String> {
        self.string_up_to(object, MOST_STRING_BYTES)
    }

    /// The string in the first `most_bytes` of its characters.
    pub(super) fn string_up_to(&mut self, object: Object, most_bytes: u64) -> Option<String> {
        self.expect(object, flag::STRING)?;
        let characters = code::locate(&self.runtime.layout, object.0, &mut Fields::zeroed(), self)?;
        let bytes = self.raw(Object(characters.address), 0u8, characters.length.min(most_bytes))?;
        Some(decode(&bytes, characters.width as u32))
    }

    pub(super) fn bytes(&mut self, object: Object) -> Option<Vec<u8>> {
        self.expect(object, flag::BYTES)?;
        let length = self.field(object, self.runtime.layout.object_size)?;
        self.raw(object, self.runtime.layout.bytes_data, length)
    }

    /// The low 60 bits of an int's magnitude, which is stored in digits of 30 bits.
    pub(super) fn magnitude(&mut self, object: Object) -> Option<u64> {
        let at = &self.runtime.objects;
        self.expect(object, flag::INT)?;
        let size = self.field(object, self.runtime.layout.object_size)?.cast_signed();
        let digits = self.raw(object, at.int_digits, 4 * (size.unsigned_abs() >> at.int_size_shift).min(2))?;
        Some(
            digits.as_chunks().0.iter().rev().fold(0, |high, &digit| high << 30 | u64::from(u32::from_le_bytes(digit))),
        )
    }

    pub(super) fn tuple(&mut self, object: Object) -> Option<Vec<Object>> {
        self.first_of_tuple(object, MOST_ITEMS as usize)
    }

    pub(super) fn first_of_tuple(&mut self, object: Object, most: usize) -> Option<Vec<Object>> {
        let layout = &self.runtime.layout;
        self.expect(object, flag::TUPLE)?;
        let length = self.field(object, layout.object_size)?.min(most as u64);
        (0..length).map(|index| self.pointer(object, u64::from(layout.tuple_items) + 8 * index)).collect()
    }

    /// A dict's keys and values. Unless it holds an object's attributes, the oldest is first.
    pub(super) fn items(&mut self, dict: Object) -> Option<Vec<(Object, Object)>> {
        self.first_items(dict, usize::MAX)
    }

    pub(super) fn first_items(&mut self, dict: Object, most: usize) -> Option<Vec<(Object, Object)>> {
        let at = &self.runtime.objects;
        self.expect(dict, flag::DICT)?;
        let (keys, values) = (self.pointer(dict, at.dict_keys)?, self.pointer(dict, at.dict_values));
        self.items_in(keys, values, most)
    }

    /// The instances of a class share their keys, and then each has its own array of `values`.
    fn items_in(&mut self, keys: Object, values: Option<Object>, most: usize) -> Option<Vec<(Object, Object)>> {
        // An entry ends with its key and its value. Where it has three words, the first is the hash.
        let (entries, count, entry_bytes) = match &self.runtime.objects.keys {
            Some(at) => {
                let index_bytes = 1u64.checked_shl(self.raw(keys, at.log2_index_bytes, 1)?[0].into())?;
                let has_hashes = self.raw(keys, at.kind, 1)?[0] == 0;
                (
                    index_bytes + u64::from(at.indices),
                    self.field(keys, at.entry_count)?,
                    if has_hashes { 24 } else { 16 },
                )
            }
            // Before 3.11 no header has this structure: five words, and then an index for each slot.
            None => {
                let slots = u32::try_from(self.field(keys, 8u8)?).ok()?;
                let index_bytes = if slots <= 0xff {
                    1
                } else if slots <= 0xffff {
                    2
                } else {
                    4
                };
                (40 + u64::from(slots) * index_bytes, self.field(keys, 32u8)?, 24)
            }
        };
        let mut items = Vec::new();
        for index in 0..count.min(MOST_ITEMS) {
            let end = entries + (index + 1) * entry_bytes;
            let key = self.field(keys, end - 16)?;
            let value = match values {
                Some(values) => self.field(values, u64::from(self.runtime.objects.values_items) + 8 * index),
                None => self.field(keys, end - 8),
            };
            items.extend(value.filter(|&value| key != 0 && value != 0).map(|value| (Object(key), Object(value))));
            if items.len() == most {
                break;
            }
        }
        Some(items)
    }

    /// The value of a key that is a string.
    pub(super) fn get(&mut self, dict: Object, key: &str) -> Option<Object> {
        let items = self.items(dict)?;
        self.find(&items, key)
    }

    pub(super) fn find(&mut self, items: &[(Object, Object)], wanted: &str) -> Option<Object> {
        let (length_at, length) = (self.runtime.layout.string_length, wanted.chars().count() as u64);
        let mut is_wanted =
            |key| self.field(key, length_at) == Some(length) && self.string(key).is_some_and(|key| key == wanted);
        items.iter().find(|(key, _)| is_wanted(*key)).map(|(_, value)| *value)
    }

    /// An attribute that is stored in the object itself, and not in its class.
    pub(super) fn attribute(&mut self, object: Object, name: &str) -> Option<Object> {
        let attributes = self.attributes(object)?;
        self.find(&attributes, name)
    }

    pub(super) fn attributes(&mut self, object: Object) -> Option<Vec<(Object, Object)>> {
        let (at, class) = (&self.runtime.objects, self.type_of(object)?);
        let flags = self.type_flags(class)?;
        let before = |bytes: u16| u64::from(bytes).wrapping_neg();
        let (dict, values) = match at.attributes {
            Attributes::TwoPointers if flags & flag::MANAGED_DICT != 0 => {
                (self.pointer(object, before(24)), self.pointer(object, before(32)))
            }
            Attributes::TaggedPointer if flags & flag::MANAGED_DICT != 0 => match self.pointer(object, before(24))? {
                Object(tagged) if tagged & 1 == 1 => (None, Some(Object(tagged.wrapping_add(1)))),
                dict => (Some(dict), None),
            },
            Attributes::Inline { dict_before, is_valid } if flags & flag::MANAGED_DICT != 0 => {
                let values = Object(object.0.wrapping_add(self.field(class, at.type_basic_size)?));
                let has_values = flags & flag::INLINE_VALUES != 0 && self.raw(values, is_valid, 1)? != [0];
                (self.pointer(object, before(dict_before)), has_values.then_some(values))
            }
            _ => {
                let offset = self.field(class, at.type_dict_offset).filter(|offset| offset.cast_signed() > 0)?;
                (self.pointer(object, offset), None)
            }
        };
        match dict {
            Some(dict) => self.items(dict),
            None => {
                let keys = self.pointer(class, at.type_shared_keys)?;
                self.items_in(keys, Some(values?), usize::MAX)
            }
        }
    }
}
