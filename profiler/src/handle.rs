//! A hold on one process, which never comes to mean another, as its pid can.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::{PidfdFlags, pidfd_open};

use crate::ids::Pid;
use crate::readiness::is_readable;

/// A pidfd. It is readable once the process has ended.
pub struct Handle(OwnedFd);

impl Handle {
    pub fn open(pid: Pid) -> Result<Self, Errno> {
        let pid = i32::try_from(pid.0).ok().and_then(rustix::process::Pid::from_raw).ok_or(Errno::SRCH)?;
        pidfd_open(pid, PidfdFlags::empty()).map(Self)
    }

    pub fn has_ended(&self) -> bool {
        is_readable(self)
    }
}

impl From<OwnedFd> for Handle {
    fn from(pidfd: OwnedFd) -> Self {
        Self(pidfd)
    }
}

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
