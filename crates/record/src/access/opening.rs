//! Opens the very file that a process has mapped, even if its name has since changed hands.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use nix::fcntl::{OFlag, open};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::Mode;
use rustc_hash::FxHashMap;
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use sampler_symbolize::binary::{Root, reopen_regular};
use sampler_system::files::Caller;
use sampler_system::ids::{Pid, Tid};
use sampler_system::privileges::{Obstacle, how_to_pass, lacks_ptrace};
use sampler_system::procfs::{Region, Status};

/// The root directories in use, by mount, inode and user. A namespace's number would not do: it is soon
/// given to another, whereas a root keeps its mount.
#[derive(Default)]
pub(super) struct Roots(FxHashMap<(u64, u32, u64, u32), Arc<Root>>);

impl Roots {
    /// `None` once the thread is gone.
    pub fn of(&mut self, tid: Tid) -> Option<Arc<Root>> {
        let path = format!("/proc/{tid}/root");
        let folder = statx(CWD, &path, AtFlags::empty(), StatxFlags::MNT_ID | StatxFlags::INO).ok()?;
        let user = Caller::of_process(&Status::of(Pid(tid.0)).ok()?)?;
        // The subvolumes of one mount repeat inodes, and differ in this.
        let key = (folder.stx_mnt_id, folder.stx_dev_minor, folder.stx_ino, user.user.as_raw());
        if let Some(root) = self.0.get(&key) {
            return Some(root.clone());
        }
        Some(self.0.entry(key).or_insert(Arc::new(Root::at(path).ok()?.of_user(user))).clone())
    }

    pub(super) fn free_unused(&mut self) {
        self.0.retain(|_, root| Arc::strong_count(root) > 1);
    }
}

/// Half of the descriptors are kept for what cannot do without: `/proc`, debug files and outputs.
/// A new descriptor is the lowest that is free, so its number tells how many are in use.
pub fn is_worth_holding(file: &File) -> bool {
    getrlimit(Resource::RLIMIT_NOFILE).is_ok_and(|(limit, _)| (file.as_raw_fd() as u64) < limit / 2)
}

pub fn without_deleted_mark(path: &Path) -> &Path {
    path.as_os_str().as_bytes().strip_suffix(b" (deleted)").map_or(path, |bytes| Path::new(OsStr::from_bytes(bytes)))
}

/// An error that names the capability which would have avoided it, if one is missing.
fn blocked(cause: &str, obstacle: Obstacle) -> io::Error {
    io::Error::other(how_to_pass(obstacle).map_or(cause.to_owned(), |remedy| format!("{cause}; {remedy}")))
}

pub(super) fn open_mapped(tid: Tid, root: Option<&Root>, region: &Region) -> io::Result<File> {
    let path = without_deleted_mark(&region.path);
    // An overlay file system may report the inode below it, or add high bits of its own.
    let same_inode = |file: &File| file.metadata().is_ok_and(|file| file.ino() as u32 == region.inode as u32);
    let same_name = |file: &File| {
        fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
            .is_ok_and(|link| without_deleted_mark(&link).file_name() == path.file_name())
    };
    let link = format!("/proc/{tid}/map_files/{:x}-{:x}", region.start, region.end);
    let mapped = open(link.as_str(), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())
        .map_err(io::Error::from)
        .and_then(|handle| reopen_regular(&handle));
    // By now the range may hold another file, or the process may be gone.
    let mapped = match mapped {
        Ok(file) if same_inode(&file) => return Ok(file),
        other => other,
    };
    match (root.map(|root| root.open(path)), mapped) {
        (Some(Ok(file)), _) if same_inode(&file) => Ok(file),
        (_, Ok(file)) if same_name(&file) => Ok(file),
        (None, _) if lacks_ptrace() && Path::new(&format!("/proc/{tid}")).exists() => {
            Err(blocked("its process is another user's or has more privilege", Obstacle::OtherUser))
        }
        (None, _) => Err(io::Error::other("its process had ended")),
        (Some(Ok(_)), _) => Err(blocked("it was replaced before it could be opened", Obstacle::Deleted)),
        (Some(Err(error)), _) => Err(match error.kind() {
            io::ErrorKind::NotFound => blocked("it was deleted before it could be opened", Obstacle::Deleted),
            io::ErrorKind::PermissionDenied => blocked("permission denied", Obstacle::Permissions),
            _ => error,
        }),
    }
}
