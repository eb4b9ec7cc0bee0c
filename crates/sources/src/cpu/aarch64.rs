//! The registers of arm64.

use bytemuck::Zeroable;
use nix::errno::Errno;
use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs::read_memory;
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

const STATE_IS_32_BIT: u64 = 0x10;

/// The libc crate lacks it here.
pub const SYS_SENDFILE: i64 = 71;

/// No system call has an older form.
pub fn successor_of(number: i64) -> i64 {
    number
}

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
    general: user_regs_struct,
    thread_pointer: u64,
    has_left_call: bool,
    /// The kernel has set it back to a call that is to start again.
    is_at_call: bool,
}

#[allow(unsafe_code, reason = "nix cannot name this set of registers")]
fn thread_pointer_of(tid: Tid) -> nix::Result<u64> {
    const NT_ARM_TLS: usize = 0x401;
    let mut value = 0u64;
    let mut buffer = libc::iovec { iov_base: (&raw mut value).cast(), iov_len: size_of_val(&value) };
    // SAFETY: the kernel keeps within the buffer, which outlives the call.
    Errno::result(unsafe { libc::ptrace(libc::PTRACE_GETREGSET, tid.0, NT_ARM_TLS, &raw mut buffer) }).map(|_| value)
}

impl Stopped {
    pub fn read(tid: Tid) -> nix::Result<Self> {
        let general = ptrace::getregs(Pid(tid.0).into())?;
        let mut code = [[0; 4]; 2];
        read_memory(tid, general.pc.wrapping_sub(4), code.as_flattened_mut());
        let [has_left_call, is_at_call] = code.map(|instruction| instruction == SYSTEM_CALL_INSTRUCTION);
        Ok(Self { general, thread_pointer: thread_pointer_of(tid).unwrap_or(0), has_left_call, is_at_call })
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
        self.is_at_call || (self.has_left_call && self.general.regs[0].cast_signed() == -i64::from(libc::EINTR))
    }

    /// A new program starts with every register zero.
    pub fn is_after_exec(&self) -> bool {
        self.general.regs == [0; 31]
    }

    /// A call that has failed with `EINTR` cannot start again, since the error has replaced its first argument.
    pub fn restarting(&self) -> Option<user_regs_struct> {
        None
    }

    /// The registers that make it call `execve`. `at` has a [`SYSTEM_CALL_INSTRUCTION`].
    pub fn calling_exec(&self, at: u64, arguments: [u64; 3]) -> user_regs_struct {
        let mut registers = user_regs_struct { pc: at, ..self.general };
        registers.regs[..3].copy_from_slice(&arguments);
        registers.regs[usize::from(CALL_NUMBER)] = libc::SYS_execve as u64;
        registers
    }
}
