//! The registers of arm64.
#![allow(unsafe_code, reason = "nix cannot name the register sets of arm64")]

use std::fs;

use bytemuck::{Pod, Zeroable};
use nix::errno::Errno;
use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs::{Status, read_memory};
use sampler_walker::CodeAddress;
use sampler_walker::cpu::{CALL_NUMBER, Registers, STACK_POINTER, UserContext};

/// `cargo xtask build-ebpf` rebuilds both. They are committed so that stable Rust can build the profiler.
pub static FULL_PROGRAMS: &[u8] = aya::include_bytes_aligned!("../ebpf/objects/aarch64-full.o");
pub static BASELINE_PROGRAMS: &[u8] = aya::include_bytes_aligned!("../ebpf/objects/aarch64-baseline.o");
/// The member of `task_struct`.
pub const THREAD_POINTER_MEMBER: &str = "thread.uw.tp_value";
/// The tracepoint at the end of an interrupt that a CPU has sent itself. It also runs for those from other CPUs.
pub const SELF_INTERRUPT_TRACEPOINT: &str = "ipi_exit";

pub(super) const PERF_INSTRUCTION_POINTER: u64 = 32;
/// A bit for each register, and for the instruction pointer.
pub const PERF_REGISTERS: u64 = (1 << 33) - 1;
/// `svc #0`
pub const SYSTEM_CALL_INSTRUCTION: [u8; 4] = [1, 0, 0, 0xd4];

/// The register sets with the thread pointer, and with the number of the current system call.
const NT_ARM_TLS: usize = 0x401;
const NT_ARM_SYSTEM_CALL: usize = 0x404;
const STATE_IS_32_BIT: u64 = 0x10;

pub(super) fn perf_number(register: usize) -> u64 {
    register as u64
}

/// What `/proc` shows of a blocked thread. `arguments` is `None` outside a system call.
pub fn blocked_registers(arguments: Option<[u64; 6]>, sp: u64, ip: u64) -> Registers {
    let known = if arguments.is_some() { Registers::IN_CALL } else { 0 };
    let mut registers = Registers { ip: CodeAddress::interrupted(ip), known, ..Registers::zeroed() };
    for (number, value) in (0..).zip(arguments.into_iter().flatten()).chain([(STACK_POINTER, sp)]) {
        registers.set(number, Some(value));
    }
    registers
}

/// The registers of a thread that ptrace has stopped.
///
/// Before the stop, the kernel forgets that the thread was in a system call, so the code around it must tell.
#[derive(Clone, Copy)]
pub struct Stopped {
    tid: Tid,
    general: user_regs_struct,
    thread_pointer: u64,
    has_left_call: bool,
    /// The kernel has set it back to a call that is to start again.
    is_at_call: bool,
}

fn transfer_set<T: Pod>(request: libc::c_uint, tid: Tid, set: usize, mut value: T) -> nix::Result<T> {
    let mut buffer = libc::iovec { iov_base: (&raw mut value).cast(), iov_len: size_of::<T>() };
    // SAFETY: the kernel keeps within the buffer, which outlives the call, and any bytes are a valid `T`.
    Errno::result(unsafe { libc::ptrace(request as _, tid.0, set, &raw mut buffer) }).map(|_| value)
}

impl Stopped {
    pub fn read(tid: Tid) -> nix::Result<Self> {
        let general = ptrace::getregs(Pid(tid.0).into())?;
        let mut code = [[0; 4]; 2];
        read_memory(tid, general.pc.wrapping_sub(4), code.as_flattened_mut());
        let [has_left_call, is_at_call] = code.map(|instruction| instruction == SYSTEM_CALL_INSTRUCTION);
        let thread_pointer = transfer_set(libc::PTRACE_GETREGSET, tid, NT_ARM_TLS, 0).unwrap_or(0);
        Ok(Self { tid, general, thread_pointer, has_left_call, is_at_call })
    }

    pub fn context(&self) -> UserContext {
        let mut values = [self.general.sp; 32];
        values[..31].copy_from_slice(&self.general.regs);
        let known = Registers::ALL_KNOWN | if self.is_at_call { Registers::IN_CALL } else { 0 };
        UserContext {
            registers: Registers { values, ip: CodeAddress::interrupted(self.general.pc), known },
            thread_pointer: self.thread_pointer,
            stack_top: 0,
            is_64_bit: (self.general.pstate & STATE_IS_32_BIT == 0).into(),
        }
    }

    /// The number and the first argument of the system call that it is leaving. A result has replaced that argument,
    /// which is then given as -1.
    pub fn call(&self) -> Option<(i64, u64)> {
        let (number, first) = (self.general.regs[usize::from(CALL_NUMBER)].cast_signed(), self.general.regs[0]);
        (self.is_at_call.then_some((number, first))).or(self.has_left_call.then_some((number, u64::MAX)))
    }

    /// Whether it would have blocked in that call.
    pub fn was_blocking(&self) -> bool {
        self.is_at_call || self.was_interrupted()
    }

    fn was_interrupted(&self) -> bool {
        self.has_left_call && self.general.regs[0].cast_signed() == -i64::from(libc::EINTR)
    }

    /// A new program starts with every register zero.
    pub fn is_after_exec(&self) -> bool {
        self.general.regs == [0; 31]
    }

    /// The registers that make a call start again which has failed with `EINTR`. `close` has done its work even so.
    ///
    /// The same registers are seen just after a signal's handler has returned, and then the error must stand. So a
    /// program that catches signals gets the error, for which it must be ready in any case.
    pub fn restarting(&self) -> Option<user_regs_struct> {
        let (number, _) = self.call().filter(|&(number, _)| self.was_interrupted() && number != libc::SYS_close)?;
        let folder = format!("/proc/{0}/task/{0}", self.tid);
        if catches_signals(&Status::at(folder.as_ref()).ok()?)? {
            return None;
        }
        // The kernel still has the first argument, but shows it only for a thread that is in a call.
        let set_call = |number: i32| transfer_set(libc::PTRACE_SETREGSET, self.tid, NT_ARM_SYSTEM_CALL, number).ok();
        set_call(number as i32)?;
        let shown = fs::read_to_string(format!("{folder}/syscall"));
        set_call(-1)?;
        let mut registers = user_regs_struct { pc: self.general.pc - 4, ..self.general };
        registers.regs[0] = u64::from_str_radix(shown.ok()?.split(' ').nth(1)?.strip_prefix("0x")?, 16).ok()?;
        Some(registers)
    }

    /// The registers that make it call `execve`. `at` has a [`SYSTEM_CALL_INSTRUCTION`].
    pub fn calling_exec(&self, at: u64, arguments: [u64; 3]) -> user_regs_struct {
        let mut registers = user_regs_struct { pc: at, ..self.general };
        registers.regs[..3].copy_from_slice(&arguments);
        registers.regs[usize::from(CALL_NUMBER)] = libc::SYS_execve as u64;
        registers
    }
}

/// Faults do not count, since they interrupt no call. Nor do the two signals that glibc keeps for itself.
fn catches_signals(status: &Status) -> Option<bool> {
    let never_in_calls =
        [libc::SIGILL, libc::SIGTRAP, libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGSEGV, 32, 33];
    let caught = u64::from_str_radix(status.field("SigCgt")?, 16).ok()?;
    Some(never_in_calls.into_iter().fold(caught, |caught, signal| caught & !(1 << (signal - 1))) != 0)
}
