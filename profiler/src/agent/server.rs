//! The agent's socket, and the loop that accepts callers.

use std::fs;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{getsockopt, sockopt};
use nix::sys::stat::{Mode, umask};

use super::connection;
use super::limits::{CONNECTIONS_FOR_EACH_USER, CONNECTIONS_IN_ALL, Limits};
use super::protocol::Code;
use super::runs::Runs;
use crate::ui::Messages;

const TIDY_EVERY_MS: u16 = 250;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Everyone,
    /// Only its equals, for a run with this id. It ends when that is forgotten.
    OneRun(u64),
}

pub struct Server {
    pub(super) audience: Audience,
    pub(super) limits: Limits,
    pub(super) debug_dirs: Vec<PathBuf>,
    pub(super) log: Messages,
    runs: Mutex<Runs>,
    /// The user of each open connection.
    callers: Mutex<Vec<u32>>,
}

/// A socket that every user may connect to. Its file is removed with it.
pub struct Socket {
    pub listener: UnixListener,
    path: PathBuf,
    inode: u64,
}

impl Socket {
    /// Call it before any thread starts.
    pub fn bind(path: &Path) -> Result<Self> {
        let name = path.display();
        if let Ok(file) = fs::symlink_metadata(path) {
            ensure!(file.file_type().is_socket(), "{name} is there and is no socket; give another --socket");
            match UnixStream::connect(path) {
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path)?,
                _ => bail!("an agent already listens on {name}; stop it, or give another --socket"),
            }
        }
        // A change of mode afterwards would follow a link that somebody had put there meanwhile.
        let mask = umask(Mode::from_bits_truncate(0o111));
        let listener = UnixListener::bind(path);
        umask(mask);
        let listener = listener.with_context(|| format!("cannot listen on {name}; give another --socket"))?;
        Ok(Self { listener, path: path.to_owned(), inode: fs::symlink_metadata(path)?.ino() })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// One connection's share of the limit.
struct Seat(Arc<Server>, u32);

impl Drop for Seat {
    fn drop(&mut self) {
        let mut callers = self.0.callers();
        callers.iter().position(|&user| user == self.1).map(|index| callers.swap_remove(index));
    }
}

impl Server {
    pub fn new(audience: Audience, limits: Limits, debug_dirs: Vec<PathBuf>, log: Messages) -> Arc<Self> {
        Arc::new(Self { audience, limits, debug_dirs, log, runs: Mutex::default(), callers: Mutex::default() })
    }

    pub(super) fn runs(&self) -> MutexGuard<'_, Runs> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn callers(&self) -> MutexGuard<'_, Vec<u32>> {
        self.callers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Serves until one of `stoppers` is readable. Workers end when this process does.
    pub fn serve(self: &Arc<Self>, listener: &UnixListener, stoppers: &[BorrowedFd<'_>]) -> Result<()> {
        listener.set_nonblocking(true)?;
        let mut last_tidy = Instant::now();
        loop {
            let descriptors = [listener.as_fd()].into_iter().chain(stoppers.iter().copied());
            let mut waits: Vec<_> = descriptors.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)).collect();
            let _ = poll(&mut waits, TIDY_EVERY_MS);
            if waits[1..].iter().any(|wait| wait.any() == Some(true)) {
                return Ok(());
            }
            if last_tidy.elapsed() >= Duration::from_millis(TIDY_EVERY_MS.into()) {
                last_tidy = Instant::now();
                self.runs().tidy(&self.limits);
            }
            match listener.accept() {
                Ok((stream, _)) => self.seat(stream),
                Err(error) if error.kind() != ErrorKind::WouldBlock => {
                    // Out of descriptors, most likely. The caller stays in the queue.
                    thread::sleep(Duration::from_millis(TIDY_EVERY_MS.into()));
                }
                Err(_)
                    if self.audience != Audience::Everyone && self.callers().is_empty() && self.runs().is_empty() =>
                {
                    return Ok(());
                }
                Err(_) => {}
            }
        }
    }

    fn seat(self: &Arc<Self>, stream: UnixStream) {
        let Ok(user) = getsockopt(&stream, sockopt::PeerCredentials).map(|peer| peer.uid()) else { return };
        {
            let mut callers = self.callers();
            let own = callers.iter().filter(|&&caller| caller == user).count();
            if own >= CONNECTIONS_FOR_EACH_USER || callers.len() >= CONNECTIONS_IN_ALL {
                let message = format!(
                    "the agent's limit is {CONNECTIONS_FOR_EACH_USER} connections for each user, and {CONNECTIONS_IN_ALL} in all; close some"
                );
                // A new socket has room for this, so the write does not wait.
                return connection::refuse(&stream, Code::Limit.because(message));
            }
            callers.push(user);
        }
        let seat = Seat(self.clone(), user);
        let _ = thread::Builder::new().spawn(move || connection::serve(&seat.0, &stream));
    }
}
