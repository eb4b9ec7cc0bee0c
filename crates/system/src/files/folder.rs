//! A folder that is written to for a long time, by the rules of [`Destination`].
//!
//! It is found anew for each piece of work, so it may be moved or removed meanwhile. Under sudo
//! what is made belongs to the caller, and a path through a symbolic link has their rights alone.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, OpenHow, ResolveFlag, openat, openat2};
use nix::sys::stat::{FileStat, Mode, SFlag, fstatat, mkdirat};
use nix::unistd::{UnlinkatFlags, fchownat, geteuid, unlinkat};

use super::links::{met_a_link, resolve_for_writing};
use super::{Caller, Destination};

#[derive(Clone)]
pub struct Folder {
    pub path: PathBuf,
    pub caller: Option<Caller>,
    /// Whether the folders that are made are closed to other users.
    pub is_private: bool,
}

pub struct Entered<'a> {
    descriptor: OwnedFd,
    caller: Option<&'a Caller>,
    is_through_link: bool,
}

impl Folder {
    /// Makes it if it is missing.
    pub fn enter(&self) -> io::Result<Entered<'_>> {
        let caller = self.caller.as_ref();
        let (descriptor, is_through_link) = match self.walk(&self.path, caller) {
            Err(error) if met_a_link(&error) => {
                (Caller::with_rights_of(caller, || self.walk(&resolve_for_writing(&self.path, caller)?, None))?, true)
            }
            found => (found?, false),
        };
        Ok(Entered { descriptor, caller, is_through_link })
    }

    /// Fails if no file can be made in it.
    pub fn check(&self) -> io::Result<()> {
        let (folder, name) = (self.enter()?, format!(".sampler-{}.trial", std::process::id()));
        folder.write(&name, |_| Ok(())).and_then(|()| folder.remove(&name))
    }

    fn walk(&self, path: &Path, owner: Option<&Caller>) -> io::Result<OwnedFd> {
        let how = OpenHow::new()
            .flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC)
            .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
        let mut here = openat2(AT_FDCWD, if path.is_absolute() { "/" } else { "." }, how)?;
        for name in path {
            here = match openat2(&here, name, how) {
                Err(Errno::ENOENT) => self.make(&here, name, owner).and_then(|()| Ok(openat2(&here, name, how)?))?,
                found => found?,
            };
        }
        Ok(here)
    }

    /// Root makes and `chown`s a folder only where the owner cannot write, and so cannot swap it in between.
    fn make(&self, parent: &OwnedFd, name: &OsStr, owner: Option<&Caller>) -> io::Result<()> {
        let mode = Mode::from_bits_truncate(if self.is_private { 0o700 } else { 0o777 });
        match (Caller::with_rights_of(owner, || Ok(mkdirat(parent, name, mode)))?, owner) {
            (Err(Errno::EACCES), Some(owner)) => {
                mkdirat(parent, name, mode)?;
                // Some file systems have no owners.
                let _ = fchownat(parent, name, Some(owner.user), Some(owner.group), AtFlags::AT_SYMLINK_NOFOLLOW);
                Ok(())
            }
            (Err(Errno::EEXIST), _) => Ok(()),
            (made, _) => Ok(made?),
        }
    }
}

impl Entered<'_> {
    fn with_its_rights<T>(&self, work: impl FnOnce() -> nix::Result<T>) -> io::Result<T> {
        Caller::with_rights_of(self.caller.filter(|_| self.is_through_link), || Ok(work()?))
    }

    /// The file appears whole or not at all.
    pub fn write(&self, name: &str, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let (folder, owner) = (self.descriptor.try_clone()?, self.caller.cloned());
        Destination::Renamed { folder, name: name.into(), owner, as_owner: self.is_through_link }.write(contents)
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        self.with_its_rights(|| unlinkat(&self.descriptor, name, UnlinkatFlags::NoRemoveDir))
    }

    /// The regular files whose names are wanted, sorted by name.
    pub fn list(&self, is_wanted: impl Fn(&str) -> bool) -> io::Result<Vec<(String, FileStat)>> {
        self.with_its_rights(|| {
            let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
            let mut files = Vec::new();
            for entry in Dir::openat(&self.descriptor, ".", flags, Mode::empty())? {
                let entry = entry?;
                if let Some(name) = entry.file_name().to_str().ok().filter(|name| is_wanted(name))
                    && let Ok(facts) = fstatat(&self.descriptor, name, AtFlags::AT_SYMLINK_NOFOLLOW)
                    && facts.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFREG.bits()
                {
                    files.push((name.to_owned(), facts));
                }
            }
            files.sort_by(|left, right| left.0.cmp(&right.0));
            Ok(files)
        })
    }

    /// Whether it belongs to the user for whom files are made here, or to this process's.
    pub fn is_ours(&self, file: &FileStat) -> bool {
        file.st_uid == geteuid().as_raw() || self.caller.is_some_and(|caller| file.st_uid == caller.user.as_raw())
    }

    /// Follows no link, and waits for no pipe.
    pub fn open(&self, name: &str) -> io::Result<File> {
        let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        self.with_its_rights(|| openat(self.descriptor.as_fd(), name, flags, Mode::empty())).map(File::from)
    }
}
