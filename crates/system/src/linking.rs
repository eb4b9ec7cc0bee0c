//! What differs in the static build. A library that it loaded would bring a second libc, which may
//! not match the first.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

use nix::libc;

/// `cfg!` cannot tell, since only the last link of the static build differs from the usual one.
pub fn is_static() -> bool {
    // SAFETY: these give the program's own headers, which stay mapped for as long as it runs.
    let headers = unsafe {
        let first = libc::getauxval(libc::AT_PHDR) as *const libc::Elf64_Phdr;
        std::slice::from_raw_parts(first, libc::getauxval(libc::AT_PHNUM) as usize)
    };
    headers.iter().all(|header| header.p_type != libc::PT_INTERP)
}

/// Keeps a static glibc from loading the modules that the host's `nsswitch.conf` names.
pub fn keep_to_built_in_name_services() {
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    if cfg!(target_env = "gnu") && is_static() {
        let built_in =
            [(c"passwd", c"files"), (c"group", c"files"), (c"initgroups", c"files"), (c"hosts", c"files dns")];
        for (database, services) in built_in {
            // SAFETY: the signature is that of `nss.h`, and both strings live for ever.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}
