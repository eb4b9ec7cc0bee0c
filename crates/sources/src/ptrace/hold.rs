//! Stops one thread for a moment, and lets it go on as if nothing had happened.
//!
//! If sampler is killed meanwhile, the kernel detaches the thread and resumes it.
#![allow(unsafe_code, reason = "nix's `waitid` and `detach` cannot pass on real-time signals")]

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc;
use nix::sys::ptrace;
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs::{self, auxiliary_value, read_memory};

use crate::cpu::{SYSTEM_CALL_INSTRUCTION, Stopped};

/// A thread that is on another CPU stops within this time. To sleep for it would keep it stopped for longer.
const SPIN_FOR: Duration = Duration::from_micros(30);

pub enum Failure {
    Refused,
    Gone,
    /// It ended while it was attached. The calling thread must end, which hands it to its parent. To wait for it
    /// instead would take the exit status of sampler's own command.
    Died,
}

pub struct Hold {
    /// A thread that calls exec takes its process's id.
    tid: Tid,
    /// The signal that it was about to receive, or 0.
    signal: libc::c_int,
    pub registers: Stopped,
}

impl Hold {
    /// The calling thread must have no children. `before_sleep` is called if this may take long, as for a thread that
    /// waits for a CPU or a disk.
    pub fn take(tid: Tid, before_sleep: impl FnOnce()) -> Result<Self, Failure> {
        let thread = Pid(tid.0).into();
        let refusal = |errno| if errno == Errno::ESRCH { Failure::Gone } else { Failure::Refused };
        ptrace::seize(thread, ptrace::Options::empty()).map_err(refusal)?;
        ptrace::interrupt(thread).map_err(|_| Failure::Died)?;
        let (started, mut stop) = (Instant::now(), None);
        while stop.is_none() && started.elapsed() < SPIN_FOR {
            stop = next_stop(libc::WNOHANG)?;
        }
        if stop.is_none() {
            before_sleep();
        }
        loop {
            if let Some((tid, status)) = stop {
                let registers = Stopped::read(tid).map_err(|_| Failure::Died)?;
                // Our interruption and a stop for job control have an event's number above the signal's.
                return Ok(Self { tid, signal: if status >> 8 == 0 { status } else { 0 }, registers });
            }
            stop = next_stop(0)?;
        }
    }

    /// Says whether an exec has lost its privilege for good.
    pub fn release(self) -> Result<bool, Failure> {
        let has_lost_privilege = self.registers.is_after_exec() && grants_privilege(self.tid).unwrap_or(true);
        let repaired = if has_lost_privilege { self.exec_again() } else { self.registers.restarting() };
        let _ = repaired.map(|registers| ptrace::setregs(Pid(self.tid.0).into(), registers));
        // SAFETY: the request takes no pointer.
        let result = unsafe { libc::ptrace(libc::PTRACE_DETACH, self.tid.0, 0usize, self.signal as usize) };
        if result == 0 { Ok(has_lost_privilege && repaired.is_none()) } else { Err(Failure::Died) }
    }

    /// A traced process gains no privilege at an exec. The new program has not run one instruction yet, so it can be
    /// started once more, untraced, with the arguments that are on its stack.
    fn exec_again(&self) -> Option<libc::user_regs_struct> {
        let (tid, context) = (self.tid, self.registers.context());
        let bytes_at = |address, most| {
            let mut bytes = vec![0; most];
            let length = read_memory(tid, address, &mut bytes);
            bytes.truncate(length);
            bytes
        };
        let (vdso, name_address) =
            (auxiliary_value(tid, libc::AT_SYSINFO_EHDR)?, auxiliary_value(tid, libc::AT_EXECFN)?);
        let instruction = vdso + memchr::memmem::find(&bytes_at(vdso, 8192), &SYSTEM_CALL_INSTRUCTION)? as u64;
        let name = bytes_at(name_address, libc::PATH_MAX as usize);
        let name = Path::new(std::ffi::OsStr::from_bytes(name.split(|&byte| byte == 0).next()?));
        let path = match name.strip_prefix("/") {
            Ok(below_root) => Path::new(&format!("/proc/{tid}/root")).join(below_root),
            Err(_) => Path::new(&format!("/proc/{tid}/cwd")).join(name),
        };
        // There is no way back from an exec that fails.
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let is_same = identity(&path)? == identity(format!("/proc/{tid}/exe").as_ref())?;
        let sp = context.registers.sp();
        let count = u64::from_ne_bytes(*bytes_at(sp, 8).first_chunk()?);
        let arguments = [name_address, sp + 8, sp.wrapping_add(count.wrapping_add(2).wrapping_mul(8))];
        (is_same && context.is_64_bit != 0).then(|| self.registers.calling_exec(instruction, arguments))
    }
}

/// Whether the thread's program is set-uid or the like. `None` if we may not see it, as when it has that privilege.
pub fn grants_privilege(tid: Tid) -> Option<bool> {
    let program = format!("/proc/{tid}/exe");
    let is_set_id = Path::new(&program).metadata().ok()?.mode() & (libc::S_ISUID | libc::S_ISGID) != 0;
    Some(is_set_id || rustix::fs::getxattr(&program, "security.capability", &mut [0; 64]).is_ok())
}

pub fn lost_privilege_warning(pid: Pid) -> String {
    let name = String::from_utf8_lossy(&procfs::name(pid)).into_owned();
    format!("{name} was sampled as it started, and so may not have gained its set-uid privilege; record with sudo")
}

/// The stop is left in place. Once it had been taken, the kernel would drop its signal if sampler were killed.
fn next_stop(options: libc::c_int) -> Result<Option<(Tid, libc::c_int)>, Failure> {
    let options = options | libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: all zeros are a valid `siginfo_t`, and `waitid` fills in just the fields that are read.
    let (result, code, tid, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        (Errno::result(libc::waitid(libc::P_ALL, 0, &mut info, options)), info.si_code, info.si_pid(), info.si_status())
    };
    match result {
        Err(Errno::EINTR) => Ok(None),
        Ok(_) if tid == 0 => Ok(None),
        Ok(_) if code == libc::CLD_TRAPPED => Ok(Some((Tid(tid.cast_unsigned()), status))),
        _ => Err(Failure::Died),
    }
}
