//! Holds a command once its libraries are mapped, so that its allocator has its probes before its first call.

use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use sampler_system::ids::Pid;
use sampler_system::procfs::{self, Status};

/// Far more than any dynamic loader takes.
const LOADER_BYTES: u64 = 1 << 20;

/// For between fork and exec. It has the command stop at its first instruction, where this machine allows that.
pub fn ask_to_be_held() {
    let _ = ptrace::traceme();
}

/// Calls `prepare` once the command has been loaded. A command that did not ask to be held is not waited for.
pub fn when_loaded(command: Pid, prepare: impl FnOnce()) {
    let is_held = Status::of(command).is_ok_and(|status| status.last_number("TracerPid") == Some(Pid::own().0));
    if is_held {
        run_loader(command);
    }
    prepare();
    if is_held {
        let _ = ptrace::detach(command.into(), None);
    }
}

/// A loader tells the kernel where the thread's id is once it has mapped all libraries, and before any of them runs.
fn run_loader(command: Pid) -> Option<()> {
    next_stop(command)?;
    let loader = procfs::auxiliary_value(command.main_thread(), libc::AT_BASE).filter(|&base| base != 0)?;
    ptrace::setoptions(command.into(), Options::PTRACE_O_TRACESYSGOOD).ok()?;
    let mut signal = None;
    loop {
        ptrace::syscall(command.into(), signal).ok()?;
        signal = next_stop(command)?;
        if signal.is_none() {
            let (number, ip) = current_call(command)?;
            if number == libc::SYS_set_tid_address || ip.wrapping_sub(loader) > LOADER_BYTES {
                return Some(());
            }
        }
    }
}

/// Gives the signal that stopped it, if one did. `None` if it has ended, and then it is left to be reaped.
fn next_stop(command: Pid) -> Option<Option<Signal>> {
    let seen = waitid(Id::Pid(command.into()), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
    if matches!(seen, Ok(WaitStatus::Exited(..) | WaitStatus::Signaled(..))) {
        return None;
    }
    Some(if let WaitStatus::Stopped(_, signal) = waitpid(Some(command.into()), None).ok()? {
        Some(signal)
    } else {
        None
    })
}

/// The number of the system call, and the address that made it.
fn current_call(command: Pid) -> Option<(i64, u64)> {
    let text = std::fs::read_to_string(procfs::path_of(command).join("syscall")).ok()?;
    let (number, ip) = (text.split(' ').next()?, text.trim_end().rsplit("0x").next()?);
    Some((number.parse().ok()?, u64::from_str_radix(ip, 16).ok()?))
}
