//! Go's own table of functions (`.gopclntab`, Go 1.18 and later), which stripping leaves in place.

use std::ops::Range;

use super::Elf;
use crate::FileAddress;

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;

pub struct GoTable<'a> {
    text: u64,
    names: &'a [u8],
    pc_values: &'a [u8],
    /// An entry offset and a record offset for each function, and then the records.
    functions: &'a [u8],
    count: usize,
    flags_offset: usize,
    /// Lengths of code are given in units of the shortest instruction.
    unit_bytes: u8,
}

pub struct GoFunction<'a> {
    pub range: Range<u64>,
    pub name: &'a [u8],
    /// Go's own tracebacks stop here.
    pub is_top_frame: bool,
    /// It moves the stack pointer in a way that its table does not describe.
    pub switches_stack: bool,
    frame_sizes: &'a [u8],
    unit_bytes: u8,
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes.get(offset..)?.first_chunk().copied().map(u32::from_le_bytes)
}

fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    bytes.get(offset..)?.first_chunk().copied().map(u64::from_le_bytes)
}

impl<'a> GoTable<'a> {
    pub fn of(elf: &'a Elf) -> Option<Self> {
        const MODULE_TEXT_OFFSET: usize = 176;
        let table = elf.section_data(".gopclntab").or_else(|| elf.section_data(".data.rel.ro.gopclntab"))?;
        let flags_offset = match u32_at(table, 0)? {
            MAGIC_1_18 => 37,
            MAGIC_1_20 => 41,
            _ => return None,
        };
        let part = |offset| table.get(u64_at(table, offset)? as usize..);
        // From Go 1.26 the header leaves the start of the code to the module's description.
        let in_module = || u64_at(elf.section_data(".go.module")?, MODULE_TEXT_OFFSET).filter(|&text| text != 0);
        let text = u64_at(table, 24)
            .filter(|&text| text != 0)
            .or_else(in_module)
            .or_else(|| Some(elf.section(".text")?.address))?;
        let functions = part(64)?;
        let count = (u64_at(table, 8)? as usize).min(functions.len() / 8);
        Some(Self {
            text,
            names: part(32)?,
            pc_values: part(56)?,
            functions,
            count,
            flags_offset,
            unit_bytes: table[6].max(1),
        })
    }

    fn entry(&self, index: usize) -> Option<u64> {
        Some(self.text.wrapping_add(u32_at(self.functions, index * 8)?.into()))
    }

    fn function(&self, index: usize) -> Option<GoFunction<'a>> {
        let record = self.functions.get(u32_at(self.functions, index * 8 + 4)? as usize..)?;
        let name = self.names.get(u32_at(record, 4)? as usize..)?;
        let flags = record.get(self.flags_offset)?;
        let frame_sizes = match u32_at(record, 16)? {
            0 => &[],
            offset => self.pc_values.get(offset as usize..)?,
        };
        Some(GoFunction {
            range: self.entry(index)?..self.entry(index + 1)?,
            name: &name[..name.iter().take(1 << 12).position(|&byte| byte == 0)?],
            is_top_frame: flags & 1 != 0,
            switches_stack: flags & 2 != 0,
            frame_sizes,
            unit_bytes: self.unit_bytes,
        })
    }

    /// The functions that overlap `range`, in order.
    pub fn functions(&self, range: Range<u64>) -> impl Iterator<Item = GoFunction<'a>> {
        let starts_in_time = |index: u32| {
            (index as usize) < self.count && self.entry(index as usize).is_some_and(|entry| entry <= range.start)
        };
        let first = sampler_walker::search::last_at_or_before::<31>(u32::MAX, 0, starts_in_time) as usize;
        (first..self.count)
            .map_while(|index| self.function(index))
            .take_while(move |function| function.range.start < range.end)
            .filter(move |function| function.range.end > range.start)
    }

    pub fn function_at(&self, address: FileAddress) -> Option<GoFunction<'a>> {
        self.functions(address.0..address.0.saturating_add(1)).next()
    }
}

impl GoFunction<'_> {
    /// Each run of instructions, with the bytes by which it has lowered the stack pointer.
    pub fn frame_sizes(&self) -> impl Iterator<Item = (Range<u64>, i64)> {
        let mut reader = gimli::EndianSlice::new(self.frame_sizes, gimli::LittleEndian);
        let (mut start, mut size) = (self.range.start, -1i64);
        std::iter::from_fn(move || {
            let zigzag = gimli::leb128::read::unsigned(&mut reader).ok().filter(|&change| change != 0)?;
            size = size.wrapping_add((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            let length = gimli::leb128::read::unsigned(&mut reader).ok().filter(|&length| length != 0)?;
            let run = start
                ..start
                    .checked_add(length.checked_mul(self.unit_bytes.into())?)
                    .filter(|&end| end <= self.range.end)?;
            start = run.end;
            Some((run, size))
        })
    }
}
