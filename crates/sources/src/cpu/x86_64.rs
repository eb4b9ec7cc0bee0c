//! The registers of x86-64.

use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use sampler_system::ids::{Pid, Tid};
use sampler_walker::CodeAddress;
use sampler_walker::cpu::{RSP, Registers, UserContext};

/// `cargo xtask build-ebpf` rebuilds both. They are committed so that stable Rust can build the profiler.
pub static FULL_PROGRAMS: &[u8] = aya::include_bytes_aligned!("../ebpf/objects/x86_64-full.o");
pub static BASELINE_PROGRAMS: &[u8] = aya::include_bytes_aligned!("../ebpf/objects/x86_64-baseline.o");
/// The member of `task_struct`.
pub const THREAD_POINTER_MEMBER: &str = "thread.fsbase";
/// The tracepoint at the end of an interrupt that a CPU has sent itself.
pub const SELF_INTERRUPT_TRACEPOINT: &str = "irq_work_exit";

pub(super) const PERF_INSTRUCTION_POINTER: u64 = 8;
/// A bit for each register, and for the instruction pointer.
pub const PERF_REGISTERS: u64 = 0xff_01ff;
pub const SYSTEM_CALL_INSTRUCTION: [u8; 2] = [0x0f, 0x05];

const CODE_SEGMENT_64: u64 = 0x33;
/// DWARF's numbers for the registers of a system call's arguments.
const ARGUMENTS: [u8; 6] = [5, 4, 1, 10, 8, 9];
/// The kernel's code for a call that starts again unless a signal's handler runs.
const ERESTARTNOHAND: i64 = 514;

pub const SYS_SENDFILE: i64 = libc::SYS_sendfile;

/// The system call that has replaced an older form of it.
pub fn successor_of(number: i64) -> i64 {
    match number {
        libc::SYS_select => libc::SYS_pselect6,
        libc::SYS_poll | libc::SYS_epoll_wait => libc::SYS_ppoll,
        libc::SYS_vfork => libc::SYS_clone,
        _ => number,
    }
}

pub(super) fn perf_number(register: usize) -> u64 {
    [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23][register]
}

/// What `/proc` shows of a blocked thread. `arguments` is `None` outside a system call.
pub fn blocked_registers(arguments: Option<[u64; 6]>, sp: u64, ip: u64) -> Registers {
    let mut registers = Registers { values: [0; 16], ip: CodeAddress::interrupted(ip), known: 0 };
    let result = arguments.map(|_| (0, -i64::from(libc::ENOSYS) as u64));
    for (number, value) in ARGUMENTS.into_iter().zip(arguments.into_iter().flatten()).chain(result).chain([(RSP, sp)]) {
        registers.set(number, Some(value));
    }
    registers
}

/// The registers of a thread that ptrace has stopped.
#[derive(Clone, Copy)]
pub struct Stopped(user_regs_struct);

impl Stopped {
    pub fn read(tid: Tid) -> nix::Result<Self> {
        ptrace::getregs(Pid(tid.0).into()).map(Self)
    }

    pub fn context(&self) -> UserContext {
        let at = &self.0;
        let values = [
            at.rax, at.rdx, at.rcx, at.rbx, at.rsi, at.rdi, at.rbp, at.rsp, at.r8, at.r9, at.r10, at.r11, at.r12,
            at.r13, at.r14, at.r15,
        ];
        UserContext {
            registers: Registers { values, ip: CodeAddress::interrupted(at.rip), known: Registers::ALL_KNOWN },
            thread_pointer: at.fs_base,
            stack_top: 0,
            is_64_bit: (at.cs == CODE_SEGMENT_64).into(),
        }
    }

    /// The number and the first argument of the system call that it is leaving.
    pub fn call(&self) -> Option<(i64, u64)> {
        (self.0.orig_rax.cast_signed() >= 0).then_some((self.0.orig_rax.cast_signed(), self.0.rdi))
    }

    /// Whether it would have blocked in that call.
    pub fn was_blocking(&self) -> bool {
        self.call().is_some() && matches!(-self.0.rax.cast_signed(), 4 | 512..=516)
    }

    pub fn is_after_exec(&self) -> bool {
        matches!(self.call(), Some((libc::SYS_execve | libc::SYS_execveat, _))) && self.0.rax == 0
    }

    /// The registers that make a call start again which has failed with `EINTR`. `close` has done its work even so.
    pub fn restarting(&self) -> Option<user_regs_struct> {
        let has_failed = self.call()?.0 != libc::SYS_close && self.0.rax.cast_signed() == -i64::from(libc::EINTR);
        has_failed.then_some(user_regs_struct { rax: -ERESTARTNOHAND as u64, ..self.0 })
    }

    /// The registers that make it call `execve`. `at` has a [`SYSTEM_CALL_INSTRUCTION`].
    pub fn calling_exec(&self, at: u64, [rdi, rsi, rdx]: [u64; 3]) -> user_regs_struct {
        user_regs_struct { rip: at, rax: libc::SYS_execve as u64, orig_rax: u64::MAX, rdi, rsi, rdx, ..self.0 }
    }
}
