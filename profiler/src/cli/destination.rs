//! A place to write one output, checked before the recording starts.
//!
//! A file is written beside its name and renamed, so an older one stays whole if writing fails.
//! A device or pipe is written in place. Under sudo, a path that leads through a symbolic link is
//! used with the caller's rights alone, so a link cannot lend root's.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, OpenHow, ResolveFlag, openat, openat2, renameat};
use nix::sys::stat::{Mode, SFlag, fchmod, fstat, fstatat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::caller::Caller;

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
            Some(text)
                if ["/dev/fd/", "/proc/self/fd/"]
                    .iter()
                    .any(|folder| text.strip_prefix(folder).is_some_and(|number| number.parse::<u32>().is_ok())) =>
            {
                return stream(File::options().append(true).open(path)?.into(), false);
            }
            _ => {}
        }
        match (Self::open_without_links(path, caller), caller) {
            (Err(error), _) if error.raw_os_error() != Some(Errno::ELOOP as i32) => Err(error),
            (Err(_), Some(caller)) => {
                caller.with_file_rights(|| Self::open_through_links(path)).map(|opened| opened.owned_by(caller))
            }
            (Err(_), None) => Self::open_through_links(path),
            (opened, _) => opened,
        }
    }

    fn open_through_links(path: &Path) -> io::Result<Self> {
        // A link may end at a pipe or socket, which has no path to resolve to.
        let Ok(target) = fs::metadata(path) else { return Self::open_without_links(&resolve_links(path)?, None) };
        if fstat(io::stdout()).is_ok_and(|out| (out.st_dev, out.st_ino) == (target.dev(), target.ino())) {
            return Self::open(Path::new("-"), None);
        }
        if target.is_file() {
            return Self::open_without_links(&resolve_links(path)?, None);
        }
        Ok(Self::InPlace { file: File::options().write(true).open(path)?, is_standard_output: false })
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
                let (_, trial) = create_beside(&folder)?;
                unlinkat(&folder, trial.as_str(), UnlinkatFlags::NoRemoveDir)?;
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
        match self {
            // A reader that stops early, as `head` does, has what it wants.
            Self::InPlace { file, .. } => fill(&file, contents)
                .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) }),
            Self::Renamed { folder, name, owner: Some(owner), as_owner: true } => {
                owner.with_file_rights(|| replace(&folder, &name, None, contents))
            }
            Self::Renamed { folder, name, owner, .. } => replace(&folder, &name, owner.as_ref(), contents),
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Like `canonicalize`, but the file itself need not exist yet.
fn resolve_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..40 {
        let folder = fs::canonicalize(folder_of(&path))?;
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok(folder.join(path.file_name().ok_or(Errno::EISDIR)?)),
        }
    }
    Err(Errno::ELOOP.into())
}

fn create_beside(folder: &OwnedFd) -> io::Result<(File, String)> {
    let name = format!(".sampler-{}-{}.tmp", std::process::id(), jiff::Timestamp::now().subsec_nanosecond());
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    Ok((openat(folder, name.as_str(), flags, Mode::from_bits_truncate(0o666))?.into(), name))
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
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let (file, temporary) = create_beside(folder)?;
    // Some file systems have no owners or modes, and the profile matters more.
    if let Some(old) = fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)
        .ok()
        .filter(|old| old.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFREG.bits())
    {
        let _ = fchmod(&file, Mode::from_bits_truncate(old.st_mode & 0o666));
    }
    if let Some(owner) = owner {
        let _ = fchown(&file, Some(owner.user.as_raw()), Some(owner.group.as_raw()));
    }
    fill(&file, contents).and_then(|()| Ok(renameat(folder, temporary.as_str(), folder, name)?)).inspect_err(|_| {
        let _ = unlinkat(folder, temporary.as_str(), UnlinkatFlags::NoRemoveDir);
    })
}
