//! A pidfd: unlike a pid, it cannot be reused for another process.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::{PidfdFlags, pidfd_open};

use crate::ids::Pid;
use crate::readiness::is_readable;

/// It is readable once the process has ended.
pub struct Pidfd(OwnedFd);

impl Pidfd {
    pub fn open(pid: Pid) -> Result<Self, Errno> {
        let pid = i32::try_from(pid.0).ok().and_then(rustix::process::Pid::from_raw).ok_or(Errno::SRCH)?;
        pidfd_open(pid, PidfdFlags::empty()).map(Self)
    }

    pub fn has_ended(&self) -> bool {
        is_readable(self)
    }
}

impl From<OwnedFd> for Pidfd {
    fn from(pidfd: OwnedFd) -> Self {
        Self(pidfd)
    }
}

impl AsFd for Pidfd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
