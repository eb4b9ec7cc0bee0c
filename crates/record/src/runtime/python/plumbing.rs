//! The interpreter's functions that only pass a call along, which the `mixed` view leaves out.

const PREFIXES: &[&str] = &[
    "PyEval_Eval",
    "PyEval_Call",
    "PyObject_Call",
    "PyObject_Vectorcall",
    "PyVectorcall_",
    "PyCFunction_Call",
    "PyRun_",
    "Py_RunMain",
    "Py_BytesMain",
    "Py_Main",
    "_PyEval_Eval",
    "_PyEval_Vector",
    "_PyEval_Frame",
    "_PyEvalFrame",
    "_PyObject_Call",
    "_PyObject_FastCall",
    "_PyObject_MakeTpCall",
    "_PyObject_Vectorcall",
    "_PyVectorcall_",
    "_PyFunction_",
    "_PyCFunction_",
    "_PyMethodDef_RawFastCall",
    "_PyRun_",
    "_Py_VectorCall",
    "_Py_BuiltinCall",
    "_Py_CallBuiltin",
    "_PyCallMethodDescriptor",
    "_Py_CheckFunctionResult",
    "_TAIL_CALL_",
    "_PyJIT_Entry",
    "_PyGen_Send",
    "PyGen_am_send",
    "PyIter_Send",
    "cfunction_",
    "method_vectorcall",
    "_PyMethod_Vectorcall",
    "vectorcall_",
    "pymain_",
    "pyrun_",
    "_pyrun_",
    "slot_",
    "gen_send",
    "_PyFrame_",
    "call_unbound",
];

const NAMES: &[&str] = &[
    "builtin_eval",
    "builtin_exec",
    "builtin_exec_impl",
    "call_function",
    "call_method",
    "do_call_core",
    "function_code_fastcall",
    "gen_iternext",
    "object_vacall",
    "run_eval_code_obj",
    "run_mod",
    "run_pyc_file",
    "trace_call_function",
    "type_call",
    "wrapperdescr_call",
    "wrap_call",
    "py_trampoline_evaluator",
    "pythread_wrapper",
    "t_bootstrap",
    "thread_run",
    "context_run",
];

/// Whether a function of the interpreter's own file is its evaluation loop or call machinery.
pub fn is_plumbing(name: &str) -> bool {
    PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || NAMES.contains(&name)
}

/// Whether a greenlet's stack starts at this function. The memory beyond it belongs to whichever
/// greenlet ran there last, so frames found there are not its callers.
pub fn is_greenlet_root(name: &str) -> bool {
    matches!(name, "g_initialstub" | "greenlet::UserGreenlet::g_initialstub")
}
