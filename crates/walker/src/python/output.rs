//! What a Python walk gives: frames that refer to code objects by id, and each code object once.

use bytemuck::{Pod, Zeroable};

/// A Python frame, or an anchor: a C-stack address in the native frame that runs the Python
/// frames since the last anchor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct PythonEntry {
    /// The id of a [`Code`] record, or the anchor's address.
    pub value: u64,
    /// The instruction, in the interpreter's own unit; or one of the constants below.
    pub position: i64,
}

impl PythonEntry {
    pub const ANCHOR: i64 = i64::MIN;
    /// The frames of another interpreter on the same thread follow.
    pub const NEXT_INTERPRETER: i64 = i64::MIN + 1;
}

/// A Python string's characters, cut to fit.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Text {
    pub length: u32,
    /// Bytes for each character: 1 (Latin-1), 2 or 4.
    pub width: u32,
    pub bytes: [u8; 1024],
}

/// A code object, sent before the first sample that names it. The record ends with the used
/// part of `line_table`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Code {
    /// Left to the sender, which may tag its records.
    pub kind: u32,
    pub pid: u32,
    pub id: u64,
    pub time_ns: u64,
    pub address: u64,
    pub first_line: u32,
    /// Zero if part of it lay in a page that the process has not touched yet.
    pub whole: u32,
    pub line_table_length: u64,
    pub context: CodeContext,
    pub name: Text,
    pub file: Text,
    pub line_table: [u8; 32 << 10],
}

/// Addresses from the first frame that was seen to run a code object. They lead to the names of generated code.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CodeContext {
    pub globals: u64,
    /// Meaningless before 3.11.
    pub function: u64,
    /// The first local variable, which in a method is `self` or `cls`. Its type outlives it.
    pub argument: u64,
    pub argument_type: u64,
}
