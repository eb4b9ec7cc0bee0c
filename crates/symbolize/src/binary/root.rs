//! Opens files as a target sees them, without letting it steer the profiler elsewhere.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::sys::stat::{Mode, SFlag, fstat};
use sampler_system::files::Caller;

/// A process's root directory, held open so that it outlives the process.
pub struct Root {
    folder: OwnedFd,
    /// Whose processes have it as their root, where that is known.
    pub user: Option<Caller>,
}

impl Root {
    pub fn at(path: impl AsRef<Path>) -> io::Result<Self> {
        let folder = open(path.as_ref(), OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?;
        Ok(Self { folder, user: None })
    }

    pub fn of_user(self, user: Caller) -> Self {
        Self { user: Some(user), ..self }
    }

    /// As [`Root::open`], but the file must also be one that the user owns or may read.
    pub fn open_for_user(&self, path: &Path) -> io::Result<File> {
        let file = self.open(path)?;
        match &self.user {
            Some(user)
                if !user.user.is_root() && !user.is_current() && file.metadata()?.uid() != user.user.as_raw() =>
            {
                user.with_file_rights(|| self.open(path))
            }
            _ => Ok(file),
        }
    }

    /// Opens a regular file. Symbolic links and `..` cannot lead out of this root.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.resolve(path, ResolveFlag::RESOLVE_NO_MAGICLINKS)
    }

    pub fn open_without_links(&self, path: &Path) -> io::Result<File> {
        self.resolve(path, ResolveFlag::RESOLVE_NO_SYMLINKS)
    }

    fn resolve(&self, path: &Path, links: ResolveFlag) -> io::Result<File> {
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_IN_ROOT | links);
        // A rename or mount anywhere on the host makes the kernel ask for another try.
        let mut attempts = std::iter::repeat_with(|| openat2(&self.folder, path, how)).take(8);
        let handle = attempts.find(|result| !matches!(result, Err(nix::Error::EAGAIN)));
        reopen_regular(&handle.unwrap_or(Err(nix::Error::EAGAIN))?)
    }
}

/// Opens an `O_PATH` handle for reading, unless it is a FIFO or device: opening one of those
/// can block or have effects.
pub fn reopen_regular(handle: &OwnedFd) -> io::Result<File> {
    if SFlag::from_bits_truncate(fstat(handle)?.st_mode) & SFlag::S_IFMT != SFlag::S_IFREG {
        return Err(io::Error::other("not a regular file"));
    }
    // Without O_NONBLOCK, a lease on the file would hold up the open.
    File::options()
        .read(true)
        .custom_flags(OFlag::O_NONBLOCK.bits())
        .open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
}
