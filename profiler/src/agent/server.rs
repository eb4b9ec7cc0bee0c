//! The loop that accepts callers.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::socket::{getsockopt, sockopt};
use sampler_formats::text::counted;
use sampler_system::readiness::{is_readable, wait_for_any};

use super::connection;
use super::handover::Handover;
use super::limits::{CONNECTIONS_FOR_EACH_USER, CONNECTIONS_IN_ALL, Limits};
use super::protocol::Code;
use super::runs::Runs;
use super::worker::Command;
use crate::ui::Messages;

const TIDY_EVERY: Duration = Duration::from_millis(250);
/// How long a stopped agent waits for its workers and their callers. systemd kills it after 90 s.
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(75);
/// How long it waits for a caller to ask for a result that is ready.
const FETCH_PATIENCE: Duration = Duration::from_secs(10);
const SHUTDOWN_CHECKS_EVERY: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Everyone,
    /// Privileged callers only, for the run with this id. The agent ends when that run is forgotten.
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

    pub fn take_over(&self, handover: &Handover) {
        for run in handover.take().inspect_err(|error| self.log.warn(format_args!("{error:#}"))).unwrap_or_default() {
            let id = run.progress().status.id;
            self.runs().insert(id, run);
        }
    }

    /// For after [`Self::serve`], so that no recording is lost with the agent.
    pub fn hand_over(&self, handover: &Handover) -> Result<()> {
        let kept = handover.save(&self.runs().close())?;
        if kept > 0 {
            self.log.status(format_args!("Kept {} for the next agent", counted(kept as u64, "result")));
        }
        Ok(())
    }

    /// Ends every run, and waits until its result is there and any caller who is connected has taken it.
    fn shut_down(self: &Arc<Self>, listener: &UnixListener) {
        for run in self.runs().close() {
            let _ = thread::Builder::new().spawn(move || run.command(Command::ShutDown));
        }
        let (started, mut last_work) = (Instant::now(), Instant::now());
        while started.elapsed() < LONGEST_SHUTDOWN {
            let runs = self.runs().close();
            if runs.iter().any(|run| run.progress().has_worker()) {
                last_work = Instant::now();
            } else if last_work.elapsed() > FETCH_PATIENCE || !runs.iter().any(|run| run.is_awaited()) {
                return;
            }
            match listener.accept() {
                Ok((stream, _)) => self.seat(stream),
                Err(_) => thread::sleep(SHUTDOWN_CHECKS_EVERY),
            }
        }
    }

    /// Serves until one of `stoppers` is readable, and then ends the runs.
    pub fn serve(self: &Arc<Self>, listener: &UnixListener, stoppers: &[BorrowedFd<'_>]) -> Result<()> {
        listener.set_nonblocking(true)?;
        let mut last_tidy = Instant::now();
        loop {
            let _ = wait_for_any(stoppers.iter().copied().chain([listener.as_fd()]), Some(TIDY_EVERY));
            if stoppers.iter().any(is_readable) {
                self.shut_down(listener);
                return Ok(());
            }
            if last_tidy.elapsed() >= TIDY_EVERY {
                last_tidy = Instant::now();
                self.runs().tidy(&self.limits);
            }
            match listener.accept() {
                Ok((stream, _)) => self.seat(stream),
                Err(error) if error.kind() != ErrorKind::WouldBlock => {
                    // Out of descriptors, most likely. The connection stays in the listen queue, and is accepted later.
                    thread::sleep(TIDY_EVERY);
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
