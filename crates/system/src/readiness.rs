//! Waiting for descriptors to have something to read.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll, ppoll};

/// Checks without blocking.
pub fn is_readable(descriptor: impl AsFd) -> bool {
    poll(&mut [PollFd::new(descriptor.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
}

/// Returns when one of them is readable or `longest` has passed, or sooner for a signal.
pub fn wait_for_any<'a>(
    descriptors: impl IntoIterator<Item = BorrowedFd<'a>>,
    longest: Option<Duration>,
) -> io::Result<()> {
    let mut waits: Vec<_> =
        descriptors.into_iter().map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)).collect();
    match ppoll(&mut waits, longest.map(Into::into), None) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
