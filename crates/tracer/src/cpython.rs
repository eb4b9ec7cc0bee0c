//! Safe forms of the few functions of CPython that the tracer needs, the same from 3.8 on, in builds with a GIL.
//!
//! PyO3 would cost as much for each event as all the rest, and no longer supports 3.8.
//!
//! All code in this crate runs because the interpreter called it, so it holds the GIL. Every block here relies on that.
#![allow(unsafe_code, reason = "the boundary to CPython")]

use std::cell::{RefCell, RefMut};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{NonNull, null, null_mut};
use std::sync::LazyLock;

type Raw = *mut c_void;
type ProfileFunction = extern "C" fn(Raw, Raw, c_int, Raw) -> c_int;

const METH_FASTCALL: c_int = 0x80;
const STABLE_ABI_VERSION: c_int = 3;

unsafe extern "C" {
    static mut _Py_NoneStruct: c_void;
    static PyExc_TypeError: Raw;
    static PyExc_ImportError: Raw;
    fn Py_IncRef(object: Raw);
    fn Py_DecRef(object: Raw);
    fn PyBool_FromLong(value: i64) -> Raw;
    fn PyCFunction_NewEx(method: *const Method, bound: Raw, module: Raw) -> Raw;
    fn PyErr_Occurred() -> Raw;
    fn PyErr_Fetch(kind: *mut Raw, value: *mut Raw, traceback: *mut Raw);
    fn PyErr_Restore(kind: Raw, value: Raw, traceback: Raw);
    fn PyErr_SetString(kind: Raw, message: *const c_char);
    fn PyEval_SetProfile(function: Option<ProfileFunction>, object: Raw);
    fn PyLong_AsUnsignedLongLong(object: Raw) -> u64;
    fn PyModule_Create2(definition: *mut ModuleDefinition, version: c_int) -> Raw;
    fn PyObject_CallFunctionObjArgs(callable: Raw, ...) -> Raw;
    fn PyObject_CallObject(callable: Raw, arguments: Raw) -> Raw;
    fn PyObject_IsTrue(object: Raw) -> c_int;
    fn PySet_Size(set: Raw) -> isize;
    fn PyTuple_New(length: isize) -> Raw;
    fn PyTuple_SetItem(tuple: Raw, index: isize, item: Raw) -> c_int;
    fn PyUnicode_AsUTF8AndSize(text: Raw, length: *mut isize) -> *const u8;
    fn PyUnicode_FromStringAndSize(text: *const u8, length: isize) -> Raw;
}

/// Python's exception is set.
pub struct Raised;
pub type Result<T> = std::result::Result<T, Raised>;

/// A strong reference. Dropping it can run any Python code.
#[repr(transparent)]
pub struct Object(NonNull<c_void>);

// SAFETY: the GIL guards every use.
unsafe impl Send for Object {}
// SAFETY: the same.
unsafe impl Sync for Object {}

impl Clone for Object {
    fn clone(&self) -> Self {
        // SAFETY: it is alive.
        unsafe { Py_IncRef(self.raw()) };
        Self(self.0)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: this reference is ours to give up.
        unsafe { Py_DecRef(self.raw()) }
    }
}

impl Object {
    fn owned(raw: Raw) -> Result<Self> {
        NonNull::new(raw).map(Self).ok_or(Raised)
    }

    /// A reference that CPython lends for the length of a call. Null stands for `None`.
    fn lent(raw: Raw) -> std::mem::ManuallyDrop<Self> {
        // SAFETY: the address of a static is not null.
        let none = unsafe { NonNull::new_unchecked(&raw mut _Py_NoneStruct) };
        std::mem::ManuallyDrop::new(Self(NonNull::new(raw).unwrap_or(none)))
    }

    fn raw(&self) -> Raw {
        self.0.as_ptr()
    }

    fn into_raw(self) -> Raw {
        std::mem::ManuallyDrop::new(self).raw()
    }

    pub fn none() -> Self {
        Self::clone(&Self::lent(null_mut()))
    }

    pub fn boolean(value: bool) -> Result<Self> {
        // SAFETY: it has no preconditions.
        Self::owned(unsafe { PyBool_FromLong(value.into()) })
    }

    pub fn text(text: &str) -> Result<Self> {
        // SAFETY: the length is that of the text.
        Self::owned(unsafe { PyUnicode_FromStringAndSize(text.as_ptr(), text.len().cast_signed()) })
    }

    pub fn id(&self) -> usize {
        self.raw().addr()
    }

    pub fn is_none(&self) -> bool {
        self.0 == Self::lent(null_mut()).0
    }

    pub fn is_true(&self) -> Result<bool> {
        // SAFETY: it takes any object.
        u8::try_from(unsafe { PyObject_IsTrue(self.raw()) }).map(|truth| truth != 0).map_err(|_| Raised)
    }

    /// It runs no Python code.
    pub fn is_empty_set(&self) -> Result<bool> {
        // SAFETY: it checks the type.
        usize::try_from(unsafe { PySet_Size(self.raw()) }).map(|size| size == 0).map_err(|_| Raised)
    }

    pub fn to_number(&self) -> Result<u64> {
        // SAFETY: the first checks the type, and the second has no preconditions.
        let (number, error) = unsafe { (PyLong_AsUnsignedLongLong(self.raw()), PyErr_Occurred()) };
        if error.is_null() { Ok(number) } else { Err(Raised) }
    }

    pub fn to_text(&self) -> Result<String> {
        let mut length = 0;
        // SAFETY: it checks the type.
        let start = unsafe { PyUnicode_AsUTF8AndSize(self.raw(), &raw mut length) };
        if start.is_null() {
            return Err(Raised);
        }
        // SAFETY: the object owns that many bytes.
        Ok(String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(start, length.cast_unsigned()) }).into_owned())
    }

    /// Unlike `call`, it makes no tuple, which could start the garbage collector and so run Python code.
    pub fn call_with(&self, argument: &Object) -> Result<Object> {
        // SAFETY: null ends the arguments.
        Self::owned(unsafe { PyObject_CallFunctionObjArgs(self.raw(), argument.raw(), null_mut::<c_void>()) })
    }

    pub fn call(&self, arguments: &[Object]) -> Result<Object> {
        // SAFETY: each index is within the new tuple, which takes over a reference to its item.
        unsafe {
            let tuple = Self::owned(PyTuple_New(arguments.len().cast_signed()))?;
            for (index, argument) in (0..).zip(arguments) {
                PyTuple_SetItem(tuple.raw(), index, argument.clone().into_raw());
            }
            Self::owned(PyObject_CallObject(self.raw(), tuple.raw()))
        }
    }
}

/// A value that the GIL guards, which costs less than a lock. No Python code may run while it is borrowed.
pub struct UnderGil<T>(RefCell<T>);

// SAFETY: only the thread that holds the GIL runs this crate's code.
unsafe impl<T: Send> Sync for UnderGil<T> {}

impl<T> UnderGil<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    pub fn borrow(&self) -> RefMut<'_, T> {
        self.0.borrow_mut()
    }
}

/// `PyMethodDef`.
#[repr(C)]
pub struct Method {
    name: *const c_char,
    function: Option<extern "C" fn(Raw, *const Object, isize) -> Raw>,
    flags: c_int,
    documentation: *const c_char,
}

/// A function that Python can call.
pub trait Function {
    const NAME: &CStr;

    /// `bound` is the object that [`Method::bound_to`] was given, or the module.
    fn call(bound: &Object, arguments: &[Object]) -> Result<Object>;
}

impl Method {
    /// Ends a module's list of methods.
    pub const END: Self = Self { name: null(), function: None, flags: 0, documentation: null() };

    pub const fn of<F: Function>() -> Self {
        extern "C" fn function<F: Function>(bound: Raw, first: *const Object, count: isize) -> Raw {
            // SAFETY: CPython lends that many objects, and may pass null for none.
            let arguments = if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count as usize) } };
            F::call(&Object::lent(bound), arguments).map_or(null_mut(), Object::into_raw)
        }
        Self { name: F::NAME.as_ptr(), function: Some(function::<F>), flags: METH_FASTCALL, documentation: null() }
    }

    pub fn bound_to(&'static self, bound: &Object) -> Result<Object> {
        // SAFETY: the method outlives the function, which takes its own reference to `bound`.
        Object::owned(unsafe { PyCFunction_NewEx(self, bound.raw(), null_mut()) })
    }
}

pub fn wrong_arguments() -> Raised {
    // SAFETY: the message ends in a NUL.
    unsafe { PyErr_SetString(PyExc_TypeError, c"wrong arguments".as_ptr()) };
    Raised
}

/// `PyModuleDef`.
#[repr(C)]
struct ModuleDefinition {
    reference_count: isize,
    rest_of_base: [usize; 4],
    name: *const c_char,
    documentation: *const c_char,
    state_bytes: isize,
    methods: *const Method,
    unused: [usize; 4],
}

/// The state is the process's, so a second interpreter, or a second copy of the package, must do without the module.
#[unsafe(no_mangle)]
extern "C" fn PyInit__native() -> Raw {
    if crate::tracer::is_connected() {
        // SAFETY: the message ends in a NUL.
        unsafe { PyErr_SetString(PyExc_ImportError, c"the tracer is in use".as_ptr()) };
        return null_mut();
    }
    let definition = ModuleDefinition {
        reference_count: 1,
        rest_of_base: [0; 4],
        name: c"_native".as_ptr(),
        documentation: null(),
        state_bytes: 0,
        methods: crate::functions::METHODS.as_ptr(),
        unused: [0; 4],
    };
    // SAFETY: the definition and the methods are never freed, and the last method is `END`.
    unsafe { PyModule_Create2(Box::into_raw(Box::new(definition)), STABLE_ABI_VERSION) }
}

/// A hook for `PyEval_SetProfile`, which is for versions before 3.12.
pub trait ProfileHook {
    /// `what` is one of the `PyTrace_` constants.
    fn hear(object: &Object, frame: &Frame, what: c_int, value: &Object) -> Result<()>;
}

/// Hooks the current thread. `sys.getprofile` gives `object`. As with `sys.setprofile`, an exception ends the hook.
pub fn set_profile<H: ProfileHook>(object: &Object) {
    extern "C" fn function<H: ProfileHook>(object: Raw, frame: Raw, what: c_int, value: Raw) -> c_int {
        if H::hear(&Object::lent(object), &Frame(&Object::lent(frame)), what, &Object::lent(value)).is_ok() {
            return 0;
        }
        let [mut kind, mut error, mut traceback] = [null_mut(); 3];
        // SAFETY: the exception is set aside, since this runs audit hooks, and is then put back as it was.
        unsafe {
            PyErr_Fetch(&raw mut kind, &raw mut error, &raw mut traceback);
            PyEval_SetProfile(None, null_mut());
            PyErr_Restore(kind, error, traceback);
        }
        -1
    }
    // SAFETY: it takes its own reference.
    unsafe { PyEval_SetProfile(Some(function::<H>), object.raw()) }
}

pub struct Frame<'a>(&'a Object);

impl Frame<'_> {
    pub fn object(&self) -> &Object {
        self.0
    }

    /// Reading the attribute `f_code` would raise an audit event.
    pub fn code(&self) -> Result<Object> {
        /// Where 3.8, which lacks the function, has the pointer.
        const WORD_OF_CODE: usize = 4;
        static GET_CODE: LazyLock<Option<unsafe extern "C" fn(Raw) -> Raw>> =
            // SAFETY: that is the function's type, and null becomes `None`.
            LazyLock::new(|| unsafe {
                std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"PyFrame_GetCode".as_ptr()))
            });
        // SAFETY: CPython gave this object as a frame.
        unsafe {
            match *GET_CODE {
                Some(get_code) => Object::owned(get_code(self.0.raw())),
                None => Ok(Object::clone(&Object::lent(*self.0.raw().cast::<Raw>().add(WORD_OF_CODE)))),
            }
        }
    }
}

/// What `time.monotonic_ns` gives.
#[inline]
pub fn monotonic_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
