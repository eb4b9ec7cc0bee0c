//! Asks libpfm4, if it is installed, for the names that are not built in.

#![allow(unsafe_code, reason = "calls into a C library")]

use std::ffi::{CString, c_char, c_int};
use std::ptr::null_mut;
use std::sync::{LazyLock, Mutex};

use libloading::Library;
use sampler_system::linking;

use crate::events::cpuid::CpuId;

const LIBRARY: &str = "libpfm.so.4";
/// libpfm4's own switch, which makes it encode for a model other than the one that it runs on.
const FORCED_MODEL: &str = "LIBPFM_FORCE_PMU";

const PFM_SUCCESS: c_int = 0;
const PFM_OS_PERF_EVENT: c_int = 1;
/// `PFM_PLM0 | PFM_PLM3`
const KERNEL_AND_USER: c_int = 0x1 | 0x8;

/// The first version of `perf_event_attr`, which is all that libpfm4 touches when `size` is 0.
#[derive(Default)]
#[repr(C)]
pub struct Attributes {
    pub type_: u32,
    size: u32,
    pub config: u64,
    sampling: [u64; 5],
    pub config1: u64,
}

/// `pfm_perf_encode_arg_t`
#[repr(C)]
struct Request {
    attributes: *mut Attributes,
    full_name: *mut *mut c_char,
    size: usize,
    index_cpu_flags_and_padding: [c_int; 4],
}

type Initialize = unsafe extern "C" fn() -> c_int;
type Encode = unsafe extern "C" fn(*const c_char, c_int, c_int, *mut Request) -> c_int;

/// The lock is for libpfm4's global state.
static LOADED: LazyLock<Option<Mutex<Library>>> = LazyLock::new(|| {
    // SAFETY: loading libpfm4 has no precondition, and `pfm_initialize` has this signature.
    unsafe {
        let library = Library::new(LIBRARY).ok()?;
        let status = library.get::<Initialize>(b"pfm_initialize\0").ok()?();
        (status == PFM_SUCCESS).then(|| Mutex::new(library))
    }
});

/// How to reach more names, if libpfm4 cannot be asked about this CPU.
pub fn obstacle(cpuid: &CpuId) -> Option<&'static str> {
    if linking::is_static() {
        return Some("this static build cannot load libpfm4, which adds more");
    }
    if *cpuid != CpuId::this() && std::env::var_os(FORCED_MODEL).is_none() {
        return Some("libpfm4 is asked about another CPU only if LIBPFM_FORCE_PMU names it");
    }
    LOADED.is_none().then_some("installing libpfm4 adds more")
}

pub fn find(name: &str, cpuid: &CpuId) -> Option<Attributes> {
    if obstacle(cpuid).is_some() {
        return None;
    }
    let library = LOADED.as_ref()?.lock().ok()?;
    let name = CString::new(name).ok()?;
    let mut attributes = Attributes::default();
    let mut request = Request {
        attributes: &raw mut attributes,
        full_name: null_mut(),
        size: size_of::<Request>(),
        index_cpu_flags_and_padding: [0; 4],
    };
    // SAFETY: the signature and both layouts are those of libpfm4's headers, the pointers outlive
    // the call, and a null `full_name` asks it to allocate nothing.
    let status = unsafe {
        let encode = library.get::<Encode>(b"pfm_get_os_event_encoding\0").ok()?;
        encode(name.as_ptr(), KERNEL_AND_USER, PFM_OS_PERF_EVENT, &raw mut request)
    };
    (status == PFM_SUCCESS).then_some(attributes)
}
