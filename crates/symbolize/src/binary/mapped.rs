//! A file mapped into memory, which its owner may cut short at any time.
//!
//! Touching a page beyond the new end raises SIGBUS. The handler here puts zeros in its place,
//! so parsers see a damaged file, which they must survive anyway.
#![allow(unsafe_code, reason = "mmap and signal handling")]

use std::ffi::{c_int, c_void};
use std::fs::{File, Metadata};
use std::io;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::sync::Once;

use memmap2::{Mmap, UncheckedAdvice};
use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::{Whence, lseek};
use sampler_system::limits::page_bytes;

pub struct MappedFile(Mmap);

impl MappedFile {
    pub fn new(file: &File) -> io::Result<Self> {
        static HANDLER: Once = Once::new();
        HANDLER.call_once(|| {
            let action =
                SigAction::new(SigHandler::SigAction(replace_with_zeros), SaFlags::SA_SIGINFO, SigSet::empty());
            // SAFETY: the handler makes only async-signal-safe calls.
            let _ = unsafe { sigaction(Signal::SIGBUS, &action) };
        });
        // SAFETY: the bytes can change under us, but every reader checks its bounds against the
        // mapping's fixed length and copies text out before it validates it.
        unsafe { Mmap::map(file) }.map(Self)
    }

    /// Takes the pages read so far out of this process's resident memory.
    pub fn release(&self) {
        // SAFETY: the mapping is read-only, so the same pages come back from the file.
        let _ = unsafe { self.0.unchecked_advise(UncheckedAdvice::DontNeed) };
    }
}

/// The most data that a file can really hold. A sparse one can claim terabytes at no cost to its
/// owner, and reading those would take hours.
pub fn most_real_bytes(file: &File, facts: &Metadata) -> u64 {
    // A file system may compress, and small holes do no harm.
    const PACKING: u64 = 16;
    const HARMLESS_BYTES: u64 = 32 << 20;
    let likely = facts.blocks().saturating_mul(512 * PACKING).saturating_add(HARMLESS_BYTES);
    // Some file systems count no blocks.
    let has_holes = || lseek(file, 0, Whence::SeekHole).is_ok_and(|hole| (hole as u64) < facts.len());
    if facts.len() > likely && has_holes() { likely } else { facts.len() }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

extern "C" fn replace_with_zeros(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`. BUS_ADRERR comes from a file's page that no
    // longer exists, so nothing is lost by mapping over it.
    unsafe {
        let page = (*info).si_addr().map_addr(|address| address & !(page_bytes() - 1));
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        if (*info).si_code != libc::BUS_ADRERR
            || libc::mmap(page, page_bytes(), libc::PROT_READ, flags, -1, 0) == libc::MAP_FAILED
        {
            libc::signal(libc::SIGBUS, libc::SIG_DFL);
            libc::raise(libc::SIGBUS);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_cut_short_reads_as_zeros() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![7; 3 * page_bytes()]).unwrap();
        let mapped = MappedFile::new(&file).unwrap();
        file.set_len(page_bytes() as u64).unwrap();
        assert_eq!((mapped[0], mapped[2 * page_bytes()]), (7, 0));
    }
}
