//! A code object, as the kernel described it.

use sampler_walker::python::{Code, Text};

use super::Runtime;
use super::lines::{LineFormat, spans};

#[derive(Clone)]
pub struct CodeObject {
    pub name: String,
    pub file: String,
    /// A hash of what generated code does, if it could be read.
    pub body_digest: Option<u64>,
    /// It is one of the statements of a notebook's cell, which count as one function.
    pub(super) is_whole_cell: bool,
    /// For a template: each of its lines that has code, and the line of Python where that starts.
    pub(super) template_lines: Option<Box<[(u32, u32)]>>,
    /// Its frame had no function, which is never so when the interpreter makes the frame.
    lacks_function: bool,
    first_line: u32,
    format: LineFormat,
    line_table: Box<[u8]>,
}

impl CodeObject {
    pub fn new(record: &Code, runtime: &Runtime) -> Self {
        let text = |text: &Text| decode(text.bytes.get(..text.length as usize).unwrap_or_default(), text.width);
        Self {
            name: text(&record.name),
            file: text(&record.file),
            body_digest: None,
            is_whole_cell: false,
            template_lines: None,
            lacks_function: runtime.layout.code_bytecode != 0 && record.context.function == 0,
            first_line: record.first_line,
            format: runtime.lines,
            line_table: record.line_table.get(..record.line_table_length as usize).unwrap_or_default().into(),
        }
    }

    /// The line of the instruction at `position`, or 0 if it has none.
    pub fn line(&self, position: i64) -> u32 {
        let line = self.format.line(&self.line_table, self.first_line, position);
        line.filter(|_| !self.is_compiled(position)).map_or(0, |line| self.in_source(line))
    }

    /// The line where its definition starts.
    pub fn first_line(&self) -> u32 {
        if self.is_whole_cell { 0 } else { self.in_source(self.first_line) }
    }

    /// Empty where it is not known. It also tells apart two lambdas on one line.
    pub fn line_table(&self) -> &[u8] {
        if self.is_whole_cell { &[] } else { &self.line_table }
    }

    fn in_source(&self, line: u32) -> u32 {
        let Some(pairs) = &self.template_lines else { return line };
        pairs.iter().rfind(|&&(_, start)| start <= line).map_or(0, |&(in_template, _)| in_template)
    }

    /// From 3.13 the interpreter puts a frame of its own below `__init__`, which tracebacks omit.
    pub fn is_shim(&self) -> bool {
        self.name == "__init__" && self.file == "__init__"
    }

    /// Whether a frame at `position` was pushed by native code, as Nuitka's are, and runs no bytecode.
    pub fn is_compiled(&self, position: i64) -> bool {
        match self.format {
            LineFormat::Locations => self.lacks_function && !self.is_shim(),
            LineFormat::Increments | LineFormat::Ranges => position < 0 && self.line_table.is_empty(),
        }
    }

    /// Whether `lines` has a definition where this one should start. `None` if there is none to look for.
    pub fn starts_in(&self, lines: &[&[u8]]) -> Option<bool> {
        let name = self.name.rsplit('.').next().unwrap_or_default();
        if self.template_lines.is_some() || name.starts_with('<') {
            return None;
        }
        let line = (self.first_line as usize).checked_sub(1).and_then(|index| lines.get(index));
        let line = String::from_utf8_lossy(line.map_or(&[], |line| line.trim_ascii_start()));
        // Decorators can rename code, and languages that compile to Python have keywords of their own.
        let is_definition = ["def ", "async ", "class ", "@"].iter().any(|start| line.starts_with(start));
        Some(is_definition || line.replace('-', "_").contains(name))
    }

    /// Whether each expression in it starts and ends with a token of `lines`, which few edits leave
    /// true. Before 3.11 code has no columns to prove that with.
    pub fn has_columns_of(&self, lines: &[&[u8]]) -> bool {
        let is_word = |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        let fits = |line: &[u8], start: usize, end: usize| {
            let is_boundary = |at: usize| !(is_word(line.get(at.wrapping_sub(1))) && is_word(line.get(at)));
            line.get(start..end).is_some_and(|text| text.trim_ascii() == text) && is_boundary(start) && is_boundary(end)
        };
        matches!(self.format, LineFormat::Locations)
            && self.template_lines.is_none()
            && self.starts_in(lines) != Some(false)
            && spans(&self.line_table, self.first_line).all(|(line, columns)| {
                // The instructions that start a function claim the first column.
                columns.end <= 1
                    || lines.get(line.wrapping_sub(1)).is_some_and(|line| fits(line, columns.start, columns.end))
            })
    }
}

/// `width` is the number of bytes for each character.
pub(super) fn decode(bytes: &[u8], width: u32) -> String {
    (bytes.chunks_exact(width.clamp(1, 4) as usize))
        .map(|unit| unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte)))
        .map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect()
}
