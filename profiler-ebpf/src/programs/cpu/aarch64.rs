//! The registers of arm64.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use sampler_walker::CodeAddress;
use sampler_walker::cpu::{Registers, is_descriptor_of};
use sampler_walker::memory::Memory;

use super::Interrupt;
use crate::helpers::UserMemory;
use crate::maps::config;
use crate::task::{Task, field};

/// Where `pt_regs` has these, in words. It starts with the registers in DWARF's order.
pub const ARGUMENTS: [u32; 4] = [0, 1, 2, 3];
pub const RESULT: u32 = 0;
pub const SP: u32 = 31;
pub const IP: u32 = 32;
const STATE: u32 = 33;
const FIRST_ARGUMENT: u32 = 34;
const CALL_NUMBER: u32 = 35;

/// The bits of the state that are zero in user mode, and the one that marks 32-bit code.
const EXCEPTION_LEVEL: u64 = 0xf;
const IS_32_BIT: u64 = 0x10;

/// The event is taken to be where the interrupt is, since no counter is precise.
impl Interrupt {
    /// The event's instruction, and whether that is the kernel's.
    #[inline(always)]
    pub fn event_position(self) -> (u64, bool) {
        // SAFETY: the context is the kernel's.
        unsafe { ((*self.0).regs.pc, (*self.0).regs.pstate & EXCEPTION_LEVEL != 0) }
    }

    #[inline(always)]
    pub fn came_in_user_mode(self) -> bool {
        !self.event_position().1
    }

    /// No register keeps it.
    #[inline(always)]
    pub fn return_of_system_call(self) -> u64 {
        0
    }

    /// The kernel takes no interrupt of any kind until it has saved them.
    #[inline(always)]
    pub fn finds_registers_saved(self, _: Task) -> bool {
        true
    }
}

impl Task {
    /// That of the current task.
    ///
    /// A program sets its first thread's pointer without the kernel, which learns of it only when the thread next
    /// leaves its CPU. Until then, the address at which glibc keeps the thread's id serves: it is in the descriptor.
    /// musl names a word that is nearly always zero instead.
    #[inline(always)]
    pub fn live_thread_pointer(self) -> u64 {
        let (saved, id_address) = (self.thread_pointer(), field(self.0, config!(offsets.task_id_address)));
        let ids = bpf_get_current_pid_tgid();
        let is_stale = ids as u32 == (ids >> 32) as u32
            && !is_descriptor_of(id_address, saved)
            && UserMemory.word(id_address).is_some_and(|word| word as u32 != 0);
        if is_stale { id_address } else { saved }
    }

    /// The first argument of the system call that the thread is in, or 0.
    #[inline(always)]
    pub fn call_argument(self) -> u64 {
        let saved = self.saved_registers();
        let first = field(saved, FIRST_ARGUMENT * 8);
        if field::<i32>(saved, CALL_NUMBER * 8) != -1 && field::<u64>(saved, 0) == first { first } else { 0 }
    }

    /// Copies the registers that the thread last had in user mode. False for 32-bit code.
    #[inline(always)]
    pub fn user_registers(self, registers: &mut Registers) -> bool {
        let saved = self.saved_registers();
        macro_rules! copy {
            ($($number:literal)+) => { $(registers.values[$number] = field(saved, $number * 8);)+ };
        }
        // The verifier needs a constant offset for each load.
        copy!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
        registers.ip = CodeAddress::interrupted(field(saved, IP * 8));
        registers.known = Registers::ALL_KNOWN | if self.call_argument() == 0 { 0 } else { Registers::IN_CALL };
        field::<u64>(saved, STATE * 8) & IS_32_BIT == 0
    }
}
