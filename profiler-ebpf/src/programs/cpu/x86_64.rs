//! The registers of x86-64.

use sampler_walker::CodeAddress;
use sampler_walker::cpu::{Registers, argument_of_open_call};

use super::Interrupt;
use crate::maps::opaque;
use crate::task::{Task, field};

/// Where `pt_regs` has these registers, in words.
const AX: u32 = 10;
const DI: u32 = 14;
pub const IP: u32 = 16;
pub const SP: u32 = 19;
pub const ARGUMENTS: [u32; 4] = [DI, 13, 12, 11];
pub const RESULT: u32 = AX;

/// PEBS and IBS put the event's IP and CS in the registers. The others are still the interrupt's.
impl Interrupt {
    /// The event's instruction, and whether that is the kernel's.
    #[inline(always)]
    pub fn event_position(self) -> (u64, bool) {
        // SAFETY: the context is the kernel's.
        unsafe { ((*self.0).regs.rip, (*self.0).regs.cs & 3 == 0) }
    }

    #[inline(always)]
    pub fn came_in_user_mode(self) -> bool {
        // SAFETY: the context is the kernel's.
        unsafe { (*self.0).regs.ss & 3 == 3 }
    }

    /// Where the last system call returned to, if the thread has only just left the kernel.
    #[inline(always)]
    pub fn return_of_system_call(self) -> u64 {
        // SAFETY: the context is the kernel's.
        unsafe { (*self.0).regs.rcx & (u64::MAX >> 1) }
    }

    #[inline(always)]
    pub fn finds_registers_saved(self, task: Task) -> bool {
        // SAFETY: the context is the kernel's.
        let sp = unsafe { (*self.0).regs.rsp };
        self.came_in_user_mode() || task.has_saved_registers(sp)
    }
}

impl Task {
    /// That of the current task.
    #[inline(always)]
    pub fn live_thread_pointer(self) -> u64 {
        self.thread_pointer()
    }

    /// Whether the user's registers are all saved, for an NMI that interrupted the kernel with this stack
    /// pointer. They are while it is below them on the task's stack, or on an interrupt's stack. On its
    /// way in or out, the kernel is still on the user's stack or on one of the CPU's entry area.
    #[inline(always)]
    fn has_saved_registers(self, kernel_sp: u64) -> bool {
        const KERNEL_START: u64 = 0xff00_0000_0000_0000;
        const CPU_ENTRY_AREA: u64 = 0xffff_fe00_0000_0000;
        /// It holds the stack of the first CPU's idle task, which a thread is on as it switches to that task.
        const KERNEL_IMAGE: u64 = 0xffff_ffff_8000_0000;
        /// The registers, and the padding between them and the top of the stack.
        const TOP_BYTES: u64 = 256;
        // The verifier lets a pointer be compared with a number, but not subtracted from it.
        let saved = self.saved_registers() as u64;
        let is_among_them = kernel_sp > saved && opaque(&kernel_sp.wrapping_sub(TOP_BYTES)) <= saved;
        ((KERNEL_START..CPU_ENTRY_AREA).contains(&kernel_sp) || kernel_sp >= KERNEL_IMAGE) && !is_among_them
    }

    /// The first argument of the system call that the thread is in, or 0.
    #[inline(always)]
    pub fn call_argument(self) -> u64 {
        let saved = self.saved_registers();
        argument_of_open_call(field(saved, AX * 8), field(saved, DI * 8))
    }

    /// Copies the registers that the thread last had in user mode. False for 32-bit code.
    #[inline(always)]
    pub fn user_registers(self, registers: &mut Registers) -> bool {
        /// Where `pt_regs` has each register, in DWARF's order.
        const SLOTS: [u32; 16] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0];
        const CODE_SEGMENT: u32 = 17;
        const SEGMENT_32_BIT: u16 = 0x23;
        let saved = self.saved_registers();
        macro_rules! copy {
            ($($number:literal)+) => { $(registers.values[$number] = field(saved, SLOTS[$number] * 8);)+ };
        }
        // The verifier needs a constant offset for each load.
        copy!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        registers.ip = CodeAddress::interrupted(field(saved, IP * 8));
        registers.known = Registers::ALL_KNOWN;
        field::<u16>(saved, CODE_SEGMENT * 8) != SEGMENT_32_BIT
    }
}
