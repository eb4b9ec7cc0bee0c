//! One file's rules, built a chunk at a time as samples reach them.

use std::cell::Cell;
use std::ops::Range;

use sampler_walker::CHUNK_SHIFT;
use sampler_walker::cpu::Rule;

use super::cfi::{CallFrameIndex, FunctionRules};
use super::code::MachineCode;
use super::go;
use crate::FileAddress;
use crate::binary::Elf;
use crate::binary::go::GoTable;

/// 4 GiB of code, so that an offset fits 32 bits.
const MAX_CHUNKS: u64 = 1 << (32 - CHUNK_SHIFT);

/// A rule that holds from this offset in its chunk up to the next row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub offset: u16,
    pub rule: Rule,
}

pub struct Table {
    /// Where the first chunk starts.
    pub origin: FileAddress,
    pub chunk_count: u32,
    indexes: Vec<CallFrameIndex>,
    misses: u32,
    /// Known once its chunk has been built, which is before any walk can end there.
    hiding_goroutine: Option<Range<u64>>,
    /// Whether some of the unwind data that was needed did not parse.
    pub is_damaged: bool,
}

impl Table {
    pub fn new(elf: &Elf) -> Self {
        let code = elf.code_range();
        let origin = code.start >> CHUNK_SHIFT << CHUNK_SHIFT;
        let count = (code.end.saturating_sub(origin) >> CHUNK_SHIFT).min(MAX_CHUNKS - 1) + 1;
        let indexes = CallFrameIndex::all_of(elf);
        // An empty section holds at most a terminator and a common entry.
        let is_damaged = indexes.is_empty() && elf.section(".eh_frame").is_some_and(|section| section.size > 64);
        Self {
            origin: FileAddress(origin),
            chunk_count: count as u32,
            indexes,
            misses: 0,
            hiding_goroutine: None,
            is_damaged,
        }
    }

    pub fn function_around(&self, elf: &Elf, address: FileAddress) -> Option<Range<u64>> {
        self.indexes.iter().find_map(|index| index.function_around(elf, address))
    }

    /// Whether a stack with its root here lacks the goroutine that it works for.
    pub fn hides_goroutine(&self, address: FileAddress) -> bool {
        self.hiding_goroutine.as_ref().is_some_and(|code| code.contains(&address.0))
    }

    /// The chunk that holds `address`, and the offset within it.
    pub fn locate(&self, address: FileAddress) -> Option<(u32, u16)> {
        let offset = address.0.wrapping_sub(self.origin.0);
        (offset >> CHUNK_SHIFT < self.chunk_count.into()).then_some(((offset >> CHUNK_SHIFT) as u32, offset as u16))
    }

    /// The chunks to build when `chunk` is missing. Each miss costs a deferred sample, so a file that keeps
    /// missing gets neighbours built too. Most of a large file is cold, so that takes it more misses.
    pub fn chunks_for_miss(&mut self, chunk: u32) -> Range<u32> {
        const SMALL_FILE_CHUNKS: u32 = 128;
        let misses_to_double = if self.chunk_count <= SMALL_FILE_CHUNKS { 4 } else { 16 };
        let span = 1 << (self.misses / misses_to_double).min(3);
        self.misses = self.misses.saturating_add(1);
        let first = chunk / span * span;
        first..(first + span).min(self.chunk_count)
    }

    pub fn build(&mut self, elf: &Elf, chunk: u32) -> Box<[Row]> {
        let start = self.origin.0.saturating_add(u64::from(chunk) << CHUNK_SHIFT);
        let range = start..start.saturating_add(1 << CHUNK_SHIFT);
        rows(self.functions(elf, &range), &range)
    }

    /// The functions in `range`, in order, each from the best source that describes it.
    fn functions(&mut self, elf: &Elf, range: &Range<u64>) -> Vec<FunctionRules> {
        let is_damaged = Cell::from_mut(&mut self.is_damaged);
        let go = GoTable::of(elf).map(|table| {
            table
                .functions(range.clone())
                .take(1 << CHUNK_SHIFT)
                .inspect(|function| {
                    self.hiding_goroutine = go::hiding_goroutine(elf, function).or(self.hiding_goroutine.take())
                })
                .map(|function| go::rules(elf, &function))
                .filter(|function| !function.runs.is_empty())
                .collect()
        });
        let entry_stub = entry_stub(elf);
        let has_entry = entry_stub.is_some();
        let entry_stub =
            entry_stub.map(|stub| vec![FunctionRules { range: stub.clone(), runs: vec![(stub, Rule::ROOT)] }]);
        let mut functions: Vec<FunctionRules> = Vec::new();
        for mut source in go
            .into_iter()
            .chain(self.indexes.iter().map(|index| index.functions(elf, range, is_damaged)))
            .chain(entry_stub)
        {
            source.retain(|new| {
                let after = functions.partition_point(|known| known.range.start <= new.range.start);
                after == 0 || functions[after - 1].range.end <= new.range.start
            });
            functions.append(&mut source);
            functions.sort_by_key(|function| function.range.start);
        }
        if let Some(start) = functions.iter_mut().find(|function| has_entry && function.range.start == elf.entry.0) {
            start.runs = vec![(start.range.clone(), Rule::ROOT)];
        }
        functions
    }
}

/// The code at the entry point, which in the dynamic linker and in musl has no unwind data.
fn entry_stub(elf: &Elf) -> Option<Range<u64>> {
    let (start, bytes) = elf.segment_around(elf.entry)?;
    let code = MachineCode { start: start.0, bytes };
    // Old linkers give a library an entry point too, at whatever code comes first.
    (elf.is_program || code.passes_on_stack_pointer(elf.entry.0))
        .then(|| elf.entry.0..code.end_of_straight_run(elf.entry.0))
}

/// Rows that cover all of `chunk`: the first is at offset 0, and gaps have [`Rule::MISSING`].
fn rows(functions: Vec<FunctionRules>, chunk: &Range<u64>) -> Box<[Row]> {
    let mut rows = vec![Row { offset: 0, rule: Rule::MISSING }];
    let mut set = |address: u64, rule| {
        let Ok(offset) = u16::try_from(address.saturating_sub(chunk.start)) else { return };
        // A function that starts inside an earlier one takes over from there.
        while rows.last().is_some_and(|row| row.offset >= offset) {
            rows.pop();
        }
        if rows.last().is_none_or(|row| row.rule != rule) {
            rows.push(Row { offset, rule });
        }
    };
    for (run, rule) in functions.into_iter().flat_map(|function| function.runs) {
        if !run.is_empty() && run.end > chunk.start {
            set(run.start, rule);
            set(run.end, Rule::MISSING);
        }
    }
    rows.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_cover_the_chunk_and_merge_equal_neighbours() {
        let (a, b) = (Rule::of_size(1), Rule::of_size(2));
        let function = |runs: &[(Range<u64>, Rule)]| FunctionRules { range: 0..0, runs: runs.to_vec() };
        let functions = vec![
            function(&[(0xfff0..0x10010, a)]),
            function(&[(0x10010..0x10020, a), (0x10020..0x10030, b)]),
            function(&[(0x1fff0..0x20010, b)]),
        ];
        let found: Vec<_> = rows(functions, &(0x10000..0x20000)).iter().map(|row| (row.offset, row.rule)).collect();
        assert_eq!(found, [(0, a), (0x20, b), (0x30, Rule::MISSING), (0xfff0, b)]);
    }
}
