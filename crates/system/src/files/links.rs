//! Symbolic links in the paths that a user names. Under sudo, none may lend root's rights.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2, readlinkat};
use nix::sys::stat::Mode;

use super::Caller;

/// The kernel's own limit on the links in one path.
const MOST_LINKS: usize = 40;

/// Whether a link stopped an open that was to follow none.
pub fn met_a_link(error: &io::Error) -> bool {
    error.raw_os_error() == Some(Errno::ELOOP as i32)
}

/// Whether the path is like `/dev/fd/3`, and that descriptor is open for this kind of access.
/// Opening it anew then gives nothing that this process was not handed.
pub fn is_descriptor_for(path: &Path, access: Mode) -> bool {
    let path = if path == "/dev/stdin" { Path::new("/dev/fd/0") } else { path };
    path.parent().is_some_and(|folder| folder == "/dev/fd" || folder == "/proc/self/fd")
        && path.symlink_metadata().is_ok_and(|link| link.is_symlink() && link.mode() & access.bits() != 0)
}

/// Under sudo, a path that leads through a link is opened with the caller's rights alone.
pub fn open_to_read(path: &Path, flags: OFlag) -> io::Result<File> {
    let open = |links| {
        let how = OpenHow::new().flags(flags | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).resolve(links);
        Ok(openat2(AT_FDCWD, path, how)?.into())
    };
    match Caller::from_environment().filter(|_| !is_descriptor_for(path, Mode::S_IRUSR)) {
        Some(caller) => match open(ResolveFlag::RESOLVE_NO_SYMLINKS) {
            Err(error) if met_a_link(&error) => caller.with_file_rights(|| open(ResolveFlag::empty())),
            opened => opened,
        },
        None => File::options().read(true).custom_flags(flags.bits()).open(path),
    }
}

/// The path with no links in it, but for one in `/proc` to a pipe, socket or device. Its end need not exist.
///
/// Under sudo each link must be the caller's or root's. Anyone else's could aim a write at the
/// caller's own files.
pub fn resolve_for_writing(path: &Path, caller: Option<&Caller>) -> io::Result<PathBuf> {
    // The kernel's `protected_symlinks` rule still applies: if it refuses the path, so do we.
    let refusal = fs::metadata(path).err().filter(|error| error.kind() != ErrorKind::NotFound);
    let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return refusal.map_or(Ok(real), Err) };
        let (here, after) = (real.join(part), parts.as_path().to_owned());
        let link = if let Component::Normal(_) = part { read_link(&here, caller)? } else { None };
        let is_stream = after == Path::new("") && here.starts_with("/proc") && !here.is_file() && !here.is_dir();
        match link.filter(|_| !is_stream) {
            Some(_) if links == MOST_LINKS => return Err(Errno::ELOOP.into()),
            Some(text) => (rest, links) = (text.components().chain(after.components()).collect(), links + 1),
            None => (real, rest) = (here, after),
        }
    }
}

/// The owner and the text come from one handle, so the link cannot be swapped between the two.
fn read_link(path: &Path, caller: Option<&Caller>) -> io::Result<Option<PathBuf>> {
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW;
    let Ok(handle) = File::options().read(true).custom_flags(flags.bits()).open(path) else { return Ok(None) };
    let link = handle.metadata()?;
    if !link.is_symlink() {
        return Ok(None);
    }
    if caller.is_some_and(|caller| ![0, caller.user.as_raw()].contains(&link.uid())) {
        return Err(io::Error::new(ErrorKind::PermissionDenied, format!("{} is another user's link", path.display())));
    }
    Ok(Some(readlinkat(&handle, "")?.into()))
}
