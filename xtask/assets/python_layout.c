/* Prints, as Rust, the row of runtime/python/layouts.rs for the headers that it is built with. */
#define Py_BUILD_CORE 1
#define NDEBUG 1
#define NEED_OPCODE_TABLES 1
#define NEED_OPCODE_METADATA 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))

#include <pycore_pystate.h>
#if SINCE(9)
#include <pycore_interp.h>
#include <pycore_runtime.h>
#endif
#if SINCE(14)
#include <pycore_frame.h>
#include <pycore_genobject.h>
#include <pycore_interpframe.h>
#include <pycore_tstate.h>
#elif SINCE(11)
#include <pycore_frame.h>
#endif

#if SINCE(11)
#include <opcode.h>
#include <pycore_dict.h>
#include <pycore_object.h>
#endif
#if SINCE(13)
#include <pycore_opcode_metadata.h>
#elif SINCE(11)
#include <pycore_opcode.h>
#endif

#if SINCE(14) && defined(Py_GIL_DISABLED)
#define HAS_BYTECODE_COPIES 1
#endif

#if SINCE(11)
typedef _PyInterpreterFrame Frame;
#else
typedef PyFrameObject Frame;
#endif

/* The end of the last word that holds a field printed since the last extent. */
static size_t used;

static void value(const char *name, size_t number) { printf("%s: %zu,\n", name, number); }

static void field(const char *name, size_t offset) {
    value(name, offset);
    if (offset / 8 * 8 + 8 > used) used = offset / 8 * 8 + 8;
}

static void extent(const char *name) {
    value(name, used);
    used = 0;
}

/* C has no offsetof for a bit field, so set it and look. */
#define STATE_BIT(name, member)                            \
    do {                                                   \
        PyASCIIObject string;                              \
        unsigned bits;                                     \
        memset(&string, 0, sizeof string);                 \
        string.state.member = 1;                           \
        memcpy(&bits, &string.state, sizeof bits);         \
        value(name, __builtin_ctz(bits));                  \
    } while (0)

static void runtime(void) {
    _Static_assert(offsetof(_PyRuntimeState, interpreters.main) == offsetof(_PyRuntimeState, interpreters.head) + 8,
                   "the walk reads both with one access");
    value("runtime_interpreters", offsetof(_PyRuntimeState, interpreters.head));
#if SINCE(9)
    value("runtime_finalizing", offsetof(_PyRuntimeState, _finalizing));
#else
    value("runtime_finalizing", offsetof(_PyRuntimeState, finalizing));
#endif
    value("interpreter_next", offsetof(PyInterpreterState, next));
#if SINCE(11)
    value("interpreter_threads", offsetof(PyInterpreterState, threads.head));
#else
    value("interpreter_threads", offsetof(PyInterpreterState, tstate_head));
#endif
    printf("link: link::%s,\n", SINCE(12) ? "ENTRY_FRAME" : SINCE(11) ? "CFRAME_GROUP" : SINCE(10) ? "CFRAME_EACH" : "NONE");
}

static void gil_and_collector(void) {
    _Static_assert(offsetof(struct _gil_runtime_state, last_holder) < offsetof(struct _gil_runtime_state, locked),
                   "the walk reads up to the second");
    value("gil_holder", offsetof(struct _gil_runtime_state, last_holder));
    value("gil_locked", offsetof(struct _gil_runtime_state, locked));
    value("gil_bytes", sizeof(struct _gil_runtime_state));
#if SINCE(12)
    value("interpreter_gil", offsetof(PyInterpreterState, ceval.gil));
#else
    value("runtime_gil", offsetof(_PyRuntimeState, ceval.gil));
#endif
#if SINCE(9)
    value("interpreter_collecting", offsetof(PyInterpreterState, gc.collecting));
#else
    value("runtime_collecting", offsetof(_PyRuntimeState, gc.collecting));
#endif
}

static void thread(void) {
    field("thread_interpreter", offsetof(PyThreadState, interp));
    field("thread_next", offsetof(PyThreadState, next));
    field("thread_id", offsetof(PyThreadState, thread_id));
    field("thread_context_version", offsetof(PyThreadState, context_ver));
#if SINCE(13)
    field("thread_frame", offsetof(PyThreadState, current_frame));
#elif SINCE(11)
    field("thread_cframe", offsetof(PyThreadState, cframe));
    value("cframe_frame", offsetof(_PyCFrame, current_frame));
    value("cframe_previous", offsetof(_PyCFrame, previous));
#else
    field("thread_frame", offsetof(PyThreadState, frame));
#if SINCE(10)
    field("thread_cframe", offsetof(PyThreadState, cframe));
    value("cframe_previous", offsetof(CFrame, previous));
#endif
#endif
#if SINCE(10) && !SINCE(13)
    value("thread_root_cframe", offsetof(PyThreadState, root_cframe));
#endif
    extent("thread_bytes");
}

static void frame(void) {
    field("frame_globals", offsetof(Frame, f_globals));
#if SINCE(13)
    field("frame_code", offsetof(Frame, f_executable));
    field("frame_instruction", offsetof(Frame, instr_ptr));
#elif SINCE(11)
    field("frame_code", offsetof(Frame, f_code));
    field("frame_instruction", offsetof(Frame, prev_instr));
#else
    field("frame_code", offsetof(Frame, f_code));
    field("frame_instruction", offsetof(Frame, f_lasti));
#endif
#if SINCE(11)
    field("frame_previous", offsetof(Frame, previous));
#else
    field("frame_previous", offsetof(Frame, f_back));
#endif
#if SINCE(14)
    value("entry_owner", FRAME_OWNED_BY_INTERPRETER);
#elif SINCE(12)
    value("entry_owner", FRAME_OWNED_BY_CSTACK);
#endif
#if SINCE(12)
    field("frame_owner", offsetof(Frame, owner));
#endif
#ifdef HAS_BYTECODE_COPIES
    field("frame_bytecode_copy", offsetof(Frame, tlbc_index));
#endif
#if SINCE(12)
    field("frame_function", offsetof(Frame, f_funcobj));
#elif SINCE(11)
    field("frame_function", offsetof(Frame, f_func));
#endif
    extent("frame_bytes");
#if SINCE(11)
    value("frame_locals", offsetof(Frame, localsplus));
#else
    value("frame_locals", offsetof(Frame, f_localsplus));
#endif
}

static void code(void) {
    field("object_type", offsetof(PyObject, ob_type));
    field("code_file", offsetof(PyCodeObject, co_filename));
    field("code_constants", offsetof(PyCodeObject, co_consts));
    field("code_names", offsetof(PyCodeObject, co_names));
    field("code_first_line", offsetof(PyCodeObject, co_firstlineno));
#if SINCE(11)
    field("code_name", offsetof(PyCodeObject, co_qualname));
    value("code_bytecode", offsetof(PyCodeObject, co_code_adaptive));
#else
    field("code_name", offsetof(PyCodeObject, co_name));
#endif
#if SINCE(10)
    field("code_line_table", offsetof(PyCodeObject, co_linetable));
#else
    field("code_line_table", offsetof(PyCodeObject, co_lnotab));
#endif
#if SINCE(12)
    field("code_version", offsetof(PyCodeObject, co_version));
#endif
#ifdef HAS_BYTECODE_COPIES
    field("code_bytecode_copies", offsetof(PyCodeObject, co_tlbc));
    value("copies_entries", offsetof(_PyCodeArray, entries));
#endif
    extent("code_bytes");
}

static void strings(void) {
    value("object_size", offsetof(PyVarObject, ob_size));
    value("bytes_data", offsetof(PyBytesObject, ob_sval));
    value("tuple_items", offsetof(PyTupleObject, ob_item));
    value("string_length", offsetof(PyASCIIObject, length));
    value("string_state", offsetof(PyASCIIObject, state));
    STATE_BIT("string_width_bit", kind);
    STATE_BIT("string_compact_bit", compact);
    STATE_BIT("string_ascii_bit", ascii);
    value("string_ascii_data", sizeof(PyASCIIObject));
    value("string_wide_data", sizeof(PyCompactUnicodeObject));
}

static void dicts(void) {
    value("dict_keys", offsetof(PyDictObject, ma_keys));
    value("dict_values", offsetof(PyDictObject, ma_values));
#if SINCE(11)
    _Static_assert(DICT_KEYS_GENERAL == 0 && sizeof(PyDictKeyEntry) == 24 && sizeof(PyDictUnicodeEntry) == 16,
                   "the reader assumes these");
    value("values_items", offsetof(PyDictValues, values));
    puts("keys: Some(KeysLayout {");
    value("log2_index_bytes", offsetof(PyDictKeysObject, dk_log2_index_bytes));
    value("kind", offsetof(PyDictKeysObject, dk_kind));
    value("entry_count", offsetof(PyDictKeysObject, dk_nentries));
    value("indices", offsetof(PyDictKeysObject, dk_indices));
    puts("}),");
#else
    puts("values_items: 0, keys: None,");
#endif
#if SINCE(13)
    printf("attributes: Attributes::Inline { dict_before: %d, is_valid: %zu },\n", (int)-MANAGED_DICT_OFFSET,
           offsetof(PyDictValues, valid));
#else
    printf("attributes: Attributes::%s,\n", SINCE(12) ? "TaggedPointer" : SINCE(11) ? "TwoPointers" : "Dict");
#endif
}

static void tasks(void) {
#if SINCE(10)
    puts("tasks: Some(TaskLayout {");
#if SINCE(14)
    printf("running_loop: RunningLoop::Field(%zu),\n", offsetof(_PyThreadStateImpl, asyncio_running_loop));
    printf("thread_tasks: Some(%zu),\n", offsetof(_PyThreadStateImpl, asyncio_tasks_head));
    printf("stack_top: StackTop::Pointer(%zu),\n", offsetof(Frame, stackpointer));
#else
#if SINCE(13)
    printf("running_loop: RunningLoop::Field(%zu),\n", offsetof(_PyThreadStateImpl, asyncio_running_loop));
#else
    printf("running_loop: RunningLoop::InDict(%zu),\n", offsetof(PyThreadState, dict));
#endif
    puts("thread_tasks: None,");
#if SINCE(11)
    printf("stack_top: StackTop::Index(%zu),\n", offsetof(Frame, stacktop));
#else
    printf("stack_top: StackTop::Depth { base: %zu, depth: %zu },\n", offsetof(Frame, f_valuestack),
           offsetof(Frame, f_stackdepth));
#endif
#endif
#if SINCE(11)
    _Static_assert(offsetof(PyCoroObject, cr_iframe) == offsetof(PyAsyncGenObject, ag_iframe), "one offset serves all");
    printf("coroutine_frame: CoroutineFrame::Inline(%zu),\n", offsetof(PyCoroObject, cr_iframe));
    value("frame_state", offsetof(PyCoroObject, cr_frame_state));
#else
    printf("coroutine_frame: CoroutineFrame::Pointer(%zu),\n", offsetof(PyCoroObject, cr_frame));
    value("frame_state", offsetof(Frame, f_state));
#endif
    printf("state_created: %d, state_executing: %d,\n", FRAME_CREATED, FRAME_EXECUTING);
    value("function_closure", offsetof(PyFunctionObject, func_closure));
    value("builtin_self", offsetof(PyCFunctionObject, m_self));
    value("set_mask", offsetof(PySetObject, mask));
    value("set_table", offsetof(PySetObject, table));
    puts("}),");
#else
    puts("tasks: None,");
#endif
}

/* What only the host reads. */
static void objects(void) {
    puts("objects: ObjectLayout {");
#if SINCE(12)
    value("interpreter_modules", offsetof(PyInterpreterState, imports.modules));
    value("int_digits", offsetof(PyLongObject, long_value.ob_digit));
    value("int_size_shift", _PyLong_NON_SIZE_BITS);
#else
    value("interpreter_modules", offsetof(PyInterpreterState, modules));
    value("int_digits", offsetof(PyLongObject, ob_digit));
    value("int_size_shift", 0);
#endif
    value("header_bytes", sizeof(PyObject));
    value("type_name", offsetof(PyTypeObject, tp_name));
    value("type_flags", offsetof(PyTypeObject, tp_flags));
    value("type_basic_size", offsetof(PyTypeObject, tp_basicsize));
    value("type_dict", offsetof(PyTypeObject, tp_dict));
    value("type_dict_offset", offsetof(PyTypeObject, tp_dictoffset));
    value("type_mro", offsetof(PyTypeObject, tp_mro));
    value("type_qualified_name", offsetof(PyHeapTypeObject, ht_qualname));
    value("type_shared_keys", offsetof(PyHeapTypeObject, ht_cached_keys));
    value("function_code", offsetof(PyFunctionObject, func_code));
    value("function_qualified_name", offsetof(PyFunctionObject, func_qualname));
    value("method_self", offsetof(PyMethodObject, im_self));
    value("list_items", offsetof(PyListObject, ob_item));
    value("set_used", offsetof(PySetObject, used));
#if SINCE(11)
    printf("code_variable_names: [%zu, 0, 0],\n", offsetof(PyCodeObject, co_localsplusnames));
    value("code_bytecode_object", 0);
#else
    printf("code_variable_names: [%zu, %zu, %zu],\n", offsetof(PyCodeObject, co_varnames),
           offsetof(PyCodeObject, co_cellvars), offsetof(PyCodeObject, co_freevars));
    value("code_bytecode_object", offsetof(PyCodeObject, co_code));
#endif
    dicts();
    tasks();
    puts("},");
}

/* For each opcode: the one that it was specialized from, or 0 if that is lost, and the cache words that follow it. */
static void opcodes(void) {
    printf("opcodes: b\"");
#if SINCE(11)
    for (int opcode = 0; opcode < 256; opcode++) {
        int base = _PyOpcode_Deopt[opcode];
#if SINCE(12)
        if (opcode >= MIN_INSTRUMENTED_OPCODE) base = 0;
#endif
#if SINCE(13)
        if (opcode == ENTER_EXECUTOR) base = 0;
#endif
        printf("%s\\x%02x\\x%02x", opcode % 12 ? "" : "\\\n            ", base, _PyOpcode_Caches[base]);
    }
#endif
    puts("\",");
}

/* Where the interpreter's own table of offsets has those that may move within a version. */
static void debug_offsets(void) {
#if SINCE(13)
#define ENTRY(name, member) value(name, offsetof(_Py_DebugOffsets, member))
    puts("debug_offsets: Some(DebugOffsets {");
    ENTRY("runtime_interpreters", runtime_state.interpreters_head);
    ENTRY("runtime_finalizing", runtime_state.finalizing);
    ENTRY("interpreter_next", interpreter_state.next);
    ENTRY("interpreter_threads", interpreter_state.threads_head);
    ENTRY("interpreter_modules", interpreter_state.imports_modules);
    ENTRY("interpreter_gil", interpreter_state.ceval_gil);
    ENTRY("interpreter_collector", interpreter_state.gc);
    ENTRY("collector_collecting", gc.collecting);
    ENTRY("thread_next", thread_state.next);
    ENTRY("thread_id", thread_state.thread_id);
    ENTRY("thread_frame", thread_state.current_frame);
    ENTRY("frame_previous", interpreter_frame.previous);
    ENTRY("frame_instruction", interpreter_frame.instr_ptr);
    ENTRY("frame_owner", interpreter_frame.owner);
    ENTRY("code_name", code_object.qualname);
    ENTRY("code_bytecode", code_object.co_code_adaptive);
    puts("}),");
#else
    puts("debug_offsets: None,");
#endif
}

int main(void) {
    puts("Version {");
    value("minor", PY_MINOR_VERSION);
#ifdef Py_GIL_DISABLED
    puts("free_threaded: true,");
#else
    puts("free_threaded: false,");
#endif
    printf("lines: LineFormat::%s,\n", SINCE(11) ? "Locations" : SINCE(10) ? "Ranges" : "Increments");
    puts("layout: Layout {");
    runtime();
    gil_and_collector();
    thread();
    frame();
    code();
    strings();
    puts("..NO_FIELDS },");
    objects();
    opcodes();
    debug_offsets();
    puts("}");
}
