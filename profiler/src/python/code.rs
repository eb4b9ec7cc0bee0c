//! A code object, as the kernel described it.

use sampler_ebpf::records::{Code, Text};

use super::Runtime;
use super::lines::LineFormat;

pub struct CodeObject {
    pub name: String,
    pub file: String,
    first_line: u32,
    format: LineFormat,
    line_table: Box<[u8]>,
}

impl CodeObject {
    pub fn new(record: &Code, runtime: &Runtime) -> Self {
        Self {
            name: decode(&record.name),
            file: decode(&record.file),
            first_line: record.first_line,
            format: runtime.lines,
            line_table: record.line_table.get(..record.line_table_length as usize).unwrap_or_default().into(),
        }
    }

    /// The line of the instruction at `position`, or 0 if it has none.
    pub fn line(&self, position: i64) -> u32 {
        self.format.line(&self.line_table, self.first_line, position).unwrap_or(0)
    }

    /// From 3.13 the interpreter puts a frame of its own below `__init__`, which tracebacks omit.
    pub fn is_shim(&self) -> bool {
        self.name == "__init__" && self.file == "__init__"
    }
}

fn decode(text: &Text) -> String {
    let bytes = text.bytes.get(..text.length as usize).unwrap_or_default();
    (bytes.chunks_exact(text.width.clamp(1, 4) as usize))
        .map(|unit| unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte)))
        .map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect()
}
