/* The extension module `native`: C frames to put above and between Python frames. */
#include <Python.h>

#include "target.h"

/* An emulator slows the interpreter between two calls far more than it slows this loop. */
#ifdef EMULATED
#define BURN_SLICES 200
#else
#define BURN_SLICES 25
#endif

/* burn(): some 25 ms of CPU, holding the GIL. */
static PyObject *burn(PyObject *module, PyObject *unused) {
    BURN(BURN_SLICES * SLICE);
    Py_RETURN_NONE;
}

/* burn_without_gil(): the same, while other threads run Python code. */
static PyObject *burn_without_gil(PyObject *module, PyObject *unused) {
    Py_BEGIN_ALLOW_THREADS
    BURN(50 * SLICE);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

/* call_back(function): calls it with no arguments. */
static PyObject *call_back(PyObject *module, PyObject *function) {
    return PyObject_CallObject(function, NULL);
}

/* run_in_subinterpreter(source): runs it on this thread, in an interpreter of its own. */
static PyObject *run_in_subinterpreter(PyObject *module, PyObject *source) {
    const char *text = PyUnicode_AsUTF8(source);
    CHECK(text != NULL);
    PyThreadState *caller = PyThreadState_Swap(NULL);
    PyThreadState *guest = Py_NewInterpreter();
    CHECK(guest != NULL);
    CHECK(PyRun_SimpleString(text) == 0);
    Py_EndInterpreter(guest);
    PyThreadState_Swap(caller);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"burn", burn, METH_NOARGS},
    {"burn_without_gil", burn_without_gil, METH_NOARGS},
    {"call_back", call_back, METH_O},
    {"run_in_subinterpreter", run_in_subinterpreter, METH_O},
    {NULL},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    /* Importing a module that does not say this turns the GIL back on. */
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "native",
    .m_methods = functions,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit_native(void) { return PyModuleDef_Init(&definition); }
