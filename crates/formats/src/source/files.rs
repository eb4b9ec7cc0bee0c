//! Reads the source files that a profile names.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use sampler_profile::{LARGEST_SOURCE_BYTES, Profile, Sources};
use sampler_system::files::Caller;

use crate::input::decode;
use crate::text::printable;

const LONGEST_SHOWN_CHARACTERS: usize = 200;
const SOURCE_ENDINGS: &str = "py pyw pyx pxi c h cc cpp cxx C hh hpp hxx inl ipp tcc cu cuh rs go f F f90 F90 f95 f03 f08 s S asm zig d nim swift";

/// The text of a file that the user has asked for, or the reason why there is none.
pub fn text(profile: &Profile, path: &str) -> Result<String, String> {
    find(profile, path).map(|(text, _)| text)
}

/// The text, but only of a file that is known to be the recorded one. It is shown unasked, and without that check
/// a profile could name any file.
pub(crate) fn recorded_text(profile: &Profile, path: &str) -> Option<String> {
    let (text, real_path) = profile.run.sources.has_checksum(path).then(|| find(profile, path))?.ok()?;
    // A target chooses the paths in its debug data and code objects, and could name a file of secrets, or a link to one.
    let has_ending = real_path.extension().is_some_and(|ending| SOURCE_ENDINGS.split(' ').any(|known| ending == known));
    (has_ending || text.starts_with("#!")).then_some(text)
}

/// A line as it is shown.
pub fn shortened(line: &str) -> String {
    printable(&line.chars().take(LONGEST_SHOWN_CHARACTERS).collect::<String>().replace('\t', "    ")).into_owned()
}

/// Where else a recorded file may be: below the roots of the recorded processes, if they are in containers.
pub fn below_roots(profile: &Profile, path: &str) -> impl Iterator<Item = String> {
    const MOST_ROOTS: usize = 8;
    let pids: BTreeSet<_> = profile.threads.iter().map(|thread| thread.pid).filter(|&pid| pid != 0).collect();
    pids.into_iter().take(MOST_ROOTS).map(move |pid| format!("/proc/{pid}/root{path}"))
}

/// Only a checksum shows that a file below another root is the right one.
fn find(profile: &Profile, path: &str) -> Result<(String, PathBuf), String> {
    let sources = &profile.run.sources;
    read_source(path, path, sources).or_else(|reason| {
        let mut elsewhere = below_roots(profile, path).filter(|_| sources.has_checksum(path));
        elsewhere.find_map(|found| read_source(path, &found, sources).ok()).ok_or(reason)
    })
}

/// The path comes from the profile, so it may name a device, a pipe, something huge, or under sudo
/// a file that the caller may not read. Also gives the path at which the file really is.
fn read_source(recorded_path: &str, path: &str, sources: &Sources) -> Result<(String, PathBuf), String> {
    let reason = |error: io::Error| error.kind().to_string();
    let file = fs::metadata(path).map_err(|_| "not found from this folder")?;
    if !file.is_file() || !(1..=LARGEST_SOURCE_BYTES).contains(&file.len()) {
        return Err(format!("empty, over {} MiB or no regular file", LARGEST_SOURCE_BYTES >> 20));
    }
    let mut bytes = Vec::new();
    let open = || File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path);
    let opened = Caller::with_rights_of(Caller::from_environment().as_ref(), open).map_err(reason)?;
    let real_path = fs::read_link(format!("/proc/self/fd/{}", opened.as_raw_fd())).unwrap_or_default();
    opened.take(file.len()).read_to_end(&mut bytes).map_err(reason)?;
    sources.verify(recorded_path, &bytes)?;
    Ok((decode::text_of(&bytes, &mut Vec::new()).map_err(|_| "a binary file")?.into_owned(), real_path))
}
