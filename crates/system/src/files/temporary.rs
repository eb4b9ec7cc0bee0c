//! A temporary file that gets its name only once it is whole, so that not even SIGKILL leaves a part behind.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, linkat, unlinkat};

pub struct TemporaryFile<'a> {
    pub file: File,
    folder: BorrowedFd<'a>,
    /// Only where the file system has no nameless files, and for the moment before a rename.
    hidden_name: Option<String>,
}

impl<'a> TemporaryFile<'a> {
    pub fn new(folder: BorrowedFd<'a>) -> io::Result<Self> {
        let create = |name: &str, flags| {
            openat(folder, name, flags | OFlag::O_RDWR | OFlag::O_CLOEXEC, Mode::from_bits_truncate(0o666))
                .map(File::from)
        };
        // Without `/proc` it could never be named.
        if let Some(file) = create(".", OFlag::O_TMPFILE).ok().filter(|file| link_to(file).exists()) {
            return Ok(Self { file, folder, hidden_name: None });
        }
        let name = hidden_name();
        Ok(Self { file: create(&name, OFlag::O_CREAT | OFlag::O_EXCL)?, folder, hidden_name: Some(name) })
    }

    /// Takes the place of any file of that name.
    pub fn publish(mut self, name: &OsStr) -> io::Result<()> {
        let link = |name: &Path| linkat(AT_FDCWD, &*link_to(&self.file), self.folder, name, AtFlags::AT_SYMLINK_FOLLOW);
        let hidden = match &self.hidden_name {
            // NFS, the usual case here, may not tell of a full disk until now.
            Some(hidden) => self.file.sync_data().map(|()| hidden)?,
            None => match link(name.as_ref()) {
                // Only a rename can replace a file.
                Err(Errno::EEXIST) => {
                    let hidden = hidden_name();
                    link(hidden.as_ref())?;
                    self.hidden_name.insert(hidden)
                }
                linked => return Ok(linked?),
            },
        };
        renameat(self.folder, hidden.as_str(), self.folder, name)?;
        self.hidden_name = None;
        Ok(())
    }
}

impl Drop for TemporaryFile<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.hidden_name {
            let _ = unlinkat(self.folder, name.as_str(), UnlinkatFlags::NoRemoveDir);
        }
    }
}

fn link_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn hidden_name() -> String {
    format!(".sampler-{}-{}.tmp", std::process::id(), jiff::Timestamp::now().subsec_nanosecond())
}
