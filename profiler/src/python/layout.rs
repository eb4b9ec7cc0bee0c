//! What is known about one version of CPython. The rows are in `layouts.rs`.

pub(super) use sampler_ebpf::python::layout::{Layout, link};

pub(super) use super::lines::LineFormat;

// A row names the fields that its version has, and takes the rest from here.
pub(super) const NO_FIELDS: Layout = bytemuck::zeroed();

pub(super) struct Version {
    pub minor: u8,
    pub free_threaded: bool,
    pub lines: LineFormat,
    pub layout: Layout,
    pub debug_offsets: Option<DebugOffsets>,
}

/// From 3.13 the runtime starts with a table of its own offsets. These say where in that table
/// the like-named fields of [`Layout`] are.
pub(super) struct DebugOffsets {
    pub runtime_interpreters: usize,
    pub interpreter_next: usize,
    pub interpreter_threads: usize,
    pub thread_next: usize,
    pub thread_id: usize,
    pub thread_frame: usize,
    pub frame_previous: usize,
    pub frame_instruction: usize,
    pub frame_owner: usize,
    pub code_name: usize,
    pub code_bytecode: usize,
}

impl Version {
    /// The layout of the build whose runtime starts with `table`.
    ///
    /// Patch releases move fields of the large structures, so those come from the table. `None`
    /// if frames or code objects differ from the row: the table does not describe all of them.
    pub fn layout_for(&self, table: &[u8]) -> Option<Layout> {
        let Some(at) = &self.debug_offsets else { return Some(self.layout) };
        let wide = |at: usize| u32::try_from(u64::from_le_bytes(*table.get(at..)?.first_chunk()?)).ok();
        let narrow = |at: usize| u16::try_from(wide(at)?).ok().filter(|&offset| offset < 256);
        let row = &self.layout;
        let fixed = [
            (at.frame_previous, row.frame_previous),
            (at.frame_instruction, row.frame_instruction),
            (at.frame_owner, row.frame_owner),
            (at.code_name, row.code_name),
            (at.code_bytecode, row.code_bytecode),
        ];
        if fixed.into_iter().any(|(at, expected)| wide(at) != Some(expected.into())) {
            return None;
        }
        let (thread_next, thread_id, thread_frame) =
            (narrow(at.thread_next)?, narrow(at.thread_id)?, narrow(at.thread_frame)?);
        Some(Layout {
            runtime_interpreters: wide(at.runtime_interpreters)?.try_into().ok()?,
            interpreter_next: wide(at.interpreter_next)?,
            interpreter_threads: wide(at.interpreter_threads)?,
            thread_bytes: thread_next.max(thread_id).max(thread_frame) + 8,
            thread_next,
            thread_id,
            thread_frame,
            ..*row
        })
    }
}
