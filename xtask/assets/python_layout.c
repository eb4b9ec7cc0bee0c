/* Prints, as Rust, the row of profiler/src/python/layouts.rs for the headers that it is built with. */
#define Py_BUILD_CORE 1
#define NDEBUG 1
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
#include <pycore_interpframe.h>
#elif SINCE(11)
#include <pycore_frame.h>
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
    value("interpreter_next", offsetof(PyInterpreterState, next));
#if SINCE(11)
    value("interpreter_threads", offsetof(PyInterpreterState, threads.head));
#else
    value("interpreter_threads", offsetof(PyInterpreterState, tstate_head));
#endif
    printf("link: link::%s,\n", SINCE(12) ? "ENTRY_FRAME" : SINCE(11) ? "CFRAME_GROUP" : SINCE(10) ? "CFRAME_EACH" : "NONE");
}

static void thread(void) {
    field("thread_next", offsetof(PyThreadState, next));
    field("thread_id", offsetof(PyThreadState, thread_id));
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
#ifdef Py_GIL_DISABLED
    field("frame_bytecode_copy", offsetof(Frame, tlbc_index));
#endif
    extent("frame_bytes");
}

static void code(void) {
    field("object_type", offsetof(PyObject, ob_type));
    field("code_file", offsetof(PyCodeObject, co_filename));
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
#ifdef Py_GIL_DISABLED
    field("code_bytecode_copies", offsetof(PyCodeObject, co_tlbc));
    value("copies_entries", offsetof(_PyCodeArray, entries));
#endif
    extent("code_bytes");
}

static void strings(void) {
    value("object_size", offsetof(PyVarObject, ob_size));
    value("bytes_data", offsetof(PyBytesObject, ob_sval));
    value("string_length", offsetof(PyASCIIObject, length));
    value("string_state", offsetof(PyASCIIObject, state));
    STATE_BIT("string_width_bit", kind);
    STATE_BIT("string_compact_bit", compact);
    STATE_BIT("string_ascii_bit", ascii);
    value("string_ascii_data", sizeof(PyASCIIObject));
    value("string_wide_data", sizeof(PyCompactUnicodeObject));
}

/* Where the interpreter's own table of offsets has those that may move within a version. */
static void debug_offsets(void) {
#if SINCE(13)
#define ENTRY(name, member) value(name, offsetof(_Py_DebugOffsets, member))
    puts("debug_offsets: Some(DebugOffsets {");
    ENTRY("runtime_interpreters", runtime_state.interpreters_head);
    ENTRY("interpreter_next", interpreter_state.next);
    ENTRY("interpreter_threads", interpreter_state.threads_head);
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
    thread();
    frame();
    code();
    strings();
    puts("..NO_FIELDS },");
    debug_offsets();
    puts("}");
}
