//! What can end a recording: a signal, or the end of the targets.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use nix::libc::SI_KERNEL;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use sampler_sources::Target;
use sampler_system::ids::Pid;
use sampler_system::pidfd::Pidfd;
use sampler_system::readiness::wait_for_any;

pub struct Watch {
    signals: SignalFd,
    pub earlier_signal_mask: SigSet,
    /// `None` when no process's end stops the recording.
    running: Option<Vec<Pidfd>>,
    /// A signal that the command has not had, because it was sent to the profiler alone.
    unshared_signal: Option<Signal>,
}

impl Watch {
    /// From here on the usual stopping signals, and `others`, wait to be read. Call it before any
    /// thread starts.
    pub fn new(others: &[Signal]) -> Result<Self> {
        let stopping = SigSet::from_iter(
            [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].into_iter().chain(others.iter().copied()),
        );
        let stopping =
            stopping.iter().filter(|&signal| signal != Signal::SIGHUP || !is_ignored(signal)).collect::<SigSet>();
        let earlier_signal_mask = stopping.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let signals = SignalFd::with_flags(&stopping, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { signals, earlier_signal_mask, running: None, unshared_signal: None })
    }

    pub fn add_target(&mut self, target: &Target) -> Result<()> {
        let Target::Processes(pids) = target else { return Ok(()) };
        pids.iter().try_for_each(|&pid| self.add_process(pid))
    }

    pub fn add_process(&mut self, pid: Pid) -> Result<()> {
        let running = self.running.get_or_insert_default();
        match Pidfd::open(pid) {
            Ok(handle) => running.push(handle),
            Err(rustix::io::Errno::SRCH) => {}
            Err(error) => return Err(error).with_context(|| format!("cannot watch pid {pid}")),
        }
        Ok(())
    }

    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.running.iter().flatten().map(AsFd::as_fd).chain([self.signals.as_fd()]).collect()
    }

    pub fn was_signalled(&mut self) -> bool {
        let Ok(Some(info)) = self.signals.read_signal() else { return false };
        // A terminal signals its whole foreground group.
        self.unshared_signal =
            Signal::try_from(info.ssi_signo.cast_signed()).ok().filter(|_| info.ssi_code != SI_KERNEL);
        true
    }

    pub fn have_processes_ended(&mut self) -> bool {
        self.running.as_mut().is_some_and(|running| {
            running.retain(|process| !process.has_ended());
            running.is_empty()
        })
    }

    /// Waits for our own command to end, passing signals on to it as `sudo` and `timeout` do.
    pub fn wait_for_command(&mut self, command: Pid) {
        while !self.have_processes_ended() {
            if let Some(signal) = self.unshared_signal.take() {
                let _ = kill(command.into(), signal);
            }
            if wait_for_any(self.descriptors(), None).is_err() {
                return;
            }
            self.was_signalled();
        }
    }
}

/// Whether the signal was ignored when we were started, as SIGHUP is under `nohup`.
fn is_ignored(signal: Signal) -> bool {
    let ignored = sampler_system::procfs::Status::of(Pid::own())
        .ok()
        .and_then(|status| u64::from_str_radix(status.field("SigIgn")?, 16).ok());
    ignored.is_some_and(|mask| mask >> (signal as u32 - 1) & 1 == 1)
}
