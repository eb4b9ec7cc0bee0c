//! A place to write one output, checked before the recording starts.
//!
//! A file is written as a [`TemporaryFile`], so an older one stays whole if writing fails.
//! A device or pipe is written in place. Under sudo, a path that leads through a symbolic link is
//! used with the caller's rights alone, so a link cannot lend root's.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, OpenHow, ResolveFlag, openat, openat2};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::{Mode, SFlag, fchmod, fstat, fstatat};

use super::links::{is_descriptor_for, met_a_link, resolve_for_writing};
use super::{Caller, TemporaryFile};

pub enum Destination {
    InPlace { file: File, is_standard_output: bool },
    Renamed { folder: OwnedFd, name: OsString, owner: Option<Caller>, as_owner: bool },
}

impl Destination {
    pub fn open(path: &Path, caller: Option<&Caller>) -> io::Result<Self> {
        let stream =
            |descriptor: OwnedFd, is_standard_output| Ok(Self::InPlace { file: descriptor.into(), is_standard_output });
        match path.to_str() {
            // Opening these anew would truncate a file that the shell opened for appending.
            Some("-" | "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1") => {
                return stream(io::stdout().as_fd().try_clone_to_owned()?, true);
            }
            Some("/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2") => {
                return stream(io::stderr().as_fd().try_clone_to_owned()?, false);
            }
            _ if is_descriptor_for(path, Mode::S_IWUSR) => {
                return stream(File::options().append(true).open(path)?.into(), false);
            }
            _ => {}
        }
        match (Self::open_without_links(path, caller), caller) {
            (Err(error), _) if !met_a_link(&error) => Err(error),
            (Err(_), Some(caller)) => caller
                .with_file_rights(|| Self::open_through_links(path, Some(caller)))
                .map(|opened| opened.owned_by(caller)),
            (Err(_), None) => Self::open_through_links(path, None),
            (opened, _) => opened,
        }
    }

    fn open_through_links(path: &Path, caller: Option<&Caller>) -> io::Result<Self> {
        let real = resolve_for_writing(path, caller)?;
        let Ok(target) = fs::metadata(path) else { return Self::open_without_links(&real, None) };
        if fstat(io::stdout()).is_ok_and(|out| (out.st_dev, out.st_ino) == (target.dev(), target.ino())) {
            return Self::open(Path::new("-"), None);
        }
        // A link may end at a pipe or socket, which has no path to resolve to.
        if real.starts_with("/proc") && !real.is_file() {
            return Ok(Self::InPlace { file: File::options().write(true).open(real)?, is_standard_output: false });
        }
        Self::open_without_links(&real, None)
    }

    fn owned_by(self, caller: &Caller) -> Self {
        match self {
            Self::Renamed { folder, name, .. } => {
                Self::Renamed { folder, name, owner: Some(caller.clone()), as_owner: true }
            }
            in_place => in_place,
        }
    }

    fn open_without_links(path: &Path, owner: Option<&Caller>) -> io::Result<Self> {
        let name = path.file_name().filter(|_| !path.as_os_str().as_bytes().ends_with(b"/")).ok_or(Errno::EISDIR)?;
        let how = OpenHow::new()
            .flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC)
            .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
        let folder = openat2(AT_FDCWD, folder_of(path), how)?;
        match fstatat(&folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)
            .map(|file| SFlag::from_bits_truncate(file.st_mode) & SFlag::S_IFMT)
        {
            Ok(SFlag::S_IFREG) | Err(Errno::ENOENT) => {
                TemporaryFile::new(folder.as_fd())?;
                Ok(Self::Renamed { folder, name: name.to_owned(), owner: owner.cloned(), as_owner: false })
            }
            Ok(_) => {
                let file = openat(
                    &folder,
                    name,
                    OFlag::O_WRONLY | OFlag::O_NOFOLLOW | OFlag::O_NOCTTY | OFlag::O_CLOEXEC,
                    Mode::empty(),
                )?;
                Ok(Self::InPlace { file: file.into(), is_standard_output: false })
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn is_standard_output(&self) -> bool {
        matches!(self, Self::InPlace { is_standard_output: true, .. })
    }

    pub fn write(self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        self.write_with(None, contents)
    }

    /// A file is made readable by its owner alone.
    pub fn write_privately(self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        self.write_with(Some(0o600), contents)
    }

    fn write_with(self, mode: Option<u32>, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        // Passing `ulimit -f` is then an error like any other, and not the end of the process.
        SigSet::from(Signal::SIGXFSZ).thread_block()?;
        match self {
            // A reader that stops early, as `head` does, has what it wants.
            Self::InPlace { file, .. } => fill(&file, contents)
                .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) }),
            Self::Renamed { folder, name, owner: Some(owner), as_owner: true } => {
                owner.with_file_rights(|| replace(&folder, &name, None, mode, contents))
            }
            Self::Renamed { folder, name, owner, .. } => replace(&folder, &name, owner.as_ref(), mode, contents),
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn fill(file: &File, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, file);
    contents(&mut out)?;
    out.flush()
}

fn replace(
    folder: &OwnedFd,
    name: &OsStr,
    owner: Option<&Caller>,
    mode: Option<u32>,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let temporary = TemporaryFile::new(folder.as_fd())?;
    let old_mode = fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW).ok().map(|old| old.st_mode);
    // Some file systems have no owners or modes, and the profile matters more.
    if let Some(mode) = mode.or(old_mode.filter(|mode| mode & SFlag::S_IFMT.bits() == SFlag::S_IFREG.bits())) {
        let _ = fchmod(&temporary.file, Mode::from_bits_truncate(mode & 0o666));
    }
    if let Some(owner) = owner {
        let _ = fchown(&temporary.file, Some(owner.user.as_raw()), Some(owner.group.as_raw()));
    }
    fill(&temporary.file, contents)?;
    temporary.publish(name)
}
