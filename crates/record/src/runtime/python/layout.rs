//! What is known about one version of CPython. The rows are in `layouts.rs`.

pub(super) use sampler_walker::python::layout::{Layout, link};

pub(super) use super::lines::LineFormat;

// A row names the fields that its version has, and takes the rest from here.
pub(super) const NO_FIELDS: Layout = bytemuck::zeroed();

pub(super) struct Version {
    pub minor: u8,
    pub free_threaded: bool,
    pub lines: LineFormat,
    pub layout: Layout,
    pub objects: ObjectLayout,
    /// From 3.11, two bytes for each opcode: the one that it was specialized from, or 0 if that is
    /// lost, and the number of cache words that follow it.
    pub opcodes: &'static [u8],
    pub debug_offsets: Option<DebugOffsets>,
}

/// Byte offsets into the objects that only the recorder reads, named as those of [`Layout`] are.
#[derive(Clone, Copy)]
pub(super) struct ObjectLayout {
    pub interpreter_modules: u32,
    pub int_digits: u16,
    /// The number of flag bits below an int's count of digits.
    pub int_size_shift: u16,
    /// Where the first field of any object is.
    pub header_bytes: u16,
    pub type_name: u16,
    pub type_flags: u16,
    pub type_basic_size: u16,
    pub type_dict: u16,
    pub type_dict_offset: u16,
    pub type_mro: u16,
    pub type_qualified_name: u16,
    pub type_shared_keys: u16,
    pub function_code: u16,
    pub function_qualified_name: u16,
    pub method_self: u16,
    pub list_items: u16,
    pub set_used: u16,
    /// The tuples that, one after the other, name a frame's variables.
    pub code_variable_names: [u16; 3],
    /// Before 3.11 the bytecode is an object of its own.
    pub code_bytecode_object: u16,
    pub dict_keys: u16,
    pub dict_values: u16,
    pub values_items: u16,
    pub keys: Option<KeysLayout>,
    pub attributes: Attributes,
    /// `None` before 3.10.
    pub tasks: Option<TaskLayout>,
}

/// What leads to asyncio's tasks and their coroutines. A task's own structure is in no header.
#[derive(Clone, Copy)]
pub(super) struct TaskLayout {
    pub running_loop: RunningLoop,
    /// From 3.14, the head of a thread's list of tasks.
    pub thread_tasks: Option<u16>,
    pub stack_top: StackTop,
    pub coroutine_frame: CoroutineFrame,
    /// In the coroutine if its frame is inline, and otherwise in the frame.
    pub frame_state: u16,
    /// The states between these two are suspended, and those after the second are finished.
    pub state_created: i8,
    pub state_executing: i8,
    pub function_closure: u16,
    pub builtin_self: u16,
    pub set_mask: u16,
    pub set_table: u16,
}

/// Where a thread's state has the event loop that runs on it.
#[derive(Clone, Copy)]
pub(super) enum RunningLoop {
    InDict(u16),
    Field(u16),
}

/// How a suspended frame tells the end of its stack of values.
#[derive(Clone, Copy)]
pub(super) enum StackTop {
    Depth {
        base: u16,
        depth: u16,
    },
    /// Counted from the first local variable.
    Index(u16),
    Pointer(u16),
}

#[derive(Clone, Copy)]
pub(super) enum CoroutineFrame {
    Pointer(u16),
    Inline(u16),
}

/// A dict's table of keys, from 3.11.
#[derive(Clone, Copy)]
pub(super) struct KeysLayout {
    pub log2_index_bytes: u16,
    pub kind: u16,
    pub entry_count: u16,
    pub indices: u16,
}

/// Where an instance of a class keeps its attributes.
#[derive(Clone, Copy)]
pub(super) enum Attributes {
    /// Up to 3.10: in a dict, at an offset that the class gives.
    Dict,
    /// 3.11: a pointer to an array of values and one to a dict lie before the object.
    TwoPointers,
    /// 3.12: one pointer serves for both, and is odd for an array.
    TaggedPointer,
    /// From 3.13: the array follows the object, and a pointer to a dict lies before it.
    Inline { dict_before: u16, is_valid: u16 },
}

/// From 3.13 the runtime starts with a table of its own offsets. These say where in that table
/// the like-named fields of [`Layout`] and [`ObjectLayout`] are.
pub(super) struct DebugOffsets {
    pub runtime_interpreters: usize,
    pub runtime_finalizing: usize,
    pub interpreter_next: usize,
    pub interpreter_threads: usize,
    pub interpreter_modules: usize,
    pub interpreter_gil: usize,
    /// These two add up to `interpreter_collecting`.
    pub interpreter_collector: usize,
    pub collector_collecting: usize,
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
        let wide = |at: usize| offset_in(table, at);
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
            runtime_finalizing: wide(at.runtime_finalizing)?.try_into().ok()?,
            interpreter_next: wide(at.interpreter_next)?,
            interpreter_threads: wide(at.interpreter_threads)?,
            interpreter_gil: wide(at.interpreter_gil)?,
            interpreter_collecting: wide(at.interpreter_collector)?.checked_add(wide(at.collector_collecting)?)?,
            thread_bytes: thread_next.max(thread_id).max(thread_frame).max(row.thread_context_version) + 8,
            thread_next,
            thread_id,
            thread_frame,
            ..*row
        })
    }

    pub fn objects_for(&self, table: &[u8]) -> ObjectLayout {
        let in_table = self.debug_offsets.as_ref().and_then(|at| offset_in(table, at.interpreter_modules));
        ObjectLayout { interpreter_modules: in_table.unwrap_or(self.objects.interpreter_modules), ..self.objects }
    }
}

fn offset_in(table: &[u8], at: usize) -> Option<u32> {
    u64::from_le_bytes(*table.get(at..)?.first_chunk()?).try_into().ok()
}
