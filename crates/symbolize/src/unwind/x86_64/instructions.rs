//! Decodes x86-64 machine code, and knows its usual sequences.

pub use iced_x86::Instruction;
use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, InstructionInfoFactory, Mnemonic, OpAccess,
    Register, UsedRegister,
};

use crate::unwind::code::{Flow, MachineCode};

/// The most common first.
pub const CALL_LENGTHS: [u64; 6] = [5, 2, 3, 6, 7, 4];
/// In instructions.
pub const LONGEST_STUB: usize = 4;
/// `mov $15, %rax; syscall` in its two encodings: `rt_sigreturn`.
const SIGNAL_RETURNS: [&[u8]; 2] = [b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", b"\xb8\x0f\0\0\0\x0f\x05"];
const SYSCALL: &[u8] = b"\x0f\x05";

pub fn flow(instruction: &Instruction) -> Flow {
    match (instruction.mnemonic(), instruction.flow_control()) {
        (Mnemonic::Hlt, _) => Flow::Trap,
        (Mnemonic::Syscall, _) => Flow::SystemCall,
        (Mnemonic::Ret, _) => Flow::Return,
        (Mnemonic::Call, _) if instruction.is_call_near() => Flow::Call(Some(instruction.near_branch_target())),
        (Mnemonic::Call, _) if instruction.is_call_near_indirect() => Flow::Call(None),
        _ if instruction.is_jmp_near_indirect() && instruction.is_ip_rel_memory_operand() => {
            Flow::JumpThroughSlot(instruction.ip_rel_memory_address())
        }
        _ if instruction.is_jmp_near_indirect() => Flow::JumpThroughRegister,
        (_, FlowControl::Next | FlowControl::Call | FlowControl::XbeginXabortXend) => Flow::Next,
        (_, FlowControl::UnconditionalBranch) => Flow::Jump(instruction.near_branch_target()),
        (_, FlowControl::ConditionalBranch) => Flow::MayJump(instruction.near_branch_target()),
        _ => Flow::Trap,
    }
}

/// Whether it only marks a place that indirect calls may go to.
pub fn is_landing_pad(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Endbr64
}

pub fn sets_stack_pointer(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Mov && instruction.op0_register() == Register::RSP
}

impl<'a> MachineCode<'a> {
    /// The instructions from `address` on, in memory order, up to the first invalid one.
    pub fn instructions(self, address: u64) -> impl Iterator<Item = Instruction> + 'a {
        Decoder::with_ip(64, self.split(address).1, address, DecoderOptions::NONE)
            .into_iter()
            .take_while(|instruction| !instruction.is_invalid())
    }

    /// An instruction at which a uprobe is cheap, and sees a function's stack pointer and first `arguments` as they
    /// were at its `entry`. The kernel emulates a push and a direct branch. It single-steps any other instruction,
    /// which in a virtual machine costs fifteen times as much.
    pub fn emulated_near_entry(self, entry: u64, arguments: usize) -> Option<u64> {
        let needed = &[Register::RSP, Register::RDI, Register::RSI, Register::RDX, Register::RCX][..=arguments];
        let mut factory = InstructionInfoFactory::new();
        for instruction in self.instructions(entry).take(24) {
            let is_branch = matches!(flow(&instruction), Flow::Jump(_) | Flow::MayJump(_) | Flow::Call(Some(_)));
            if is_branch || instruction.code() == Code::Push_r64 {
                return Some(instruction.ip());
            }
            let is_read = |used: &&UsedRegister| matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
            let mut written = factory.info(&instruction).used_registers().iter().filter(|used| !is_read(used));
            if flow(&instruction) != Flow::Next || written.any(|used| needed.contains(&used.register().full_register()))
            {
                break;
            }
        }
        None
    }

    pub fn starts_signal_return(self, address: u64) -> bool {
        SIGNAL_RETURNS.iter().any(|code| self.split(address).1.starts_with(code))
    }

    /// Whether `address` is at or just after the system call of a signal's return.
    pub fn ends_signal_return(self, address: u64) -> bool {
        let ends_at = |address| SIGNAL_RETURNS.iter().any(|code| self.split(address).0.ends_with(code));
        ends_at(address) || ends_at(address.wrapping_add(2))
    }

    /// Whether a system call ends within the `distance` bytes before `address`.
    pub fn follows_system_call(self, address: u64, distance: usize) -> bool {
        let before = self.split(address).0;
        memchr::memmem::find(&before[before.len().saturating_sub(distance + SYSCALL.len())..], SYSCALL).is_some()
    }

    /// Whether the code starts by making RSP its first argument, as only an entry point does.
    pub fn passes_on_stack_pointer(self, address: u64) -> bool {
        self.instructions(address).take(3).any(|instruction| {
            instruction.mnemonic() == Mnemonic::Mov
                && instruction.op0_register() == Register::RDI
                && instruction.op1_register() == Register::RSP
        })
    }

    /// Whether the code goes straight to the `exit` system call, as the first frame of a thread does.
    pub fn exits_thread(self, address: u64) -> bool {
        const SYS_EXIT: u64 = 60;
        let instructions: Vec<_> = self.instructions(address).take(5).collect();
        instructions
            .windows(2)
            .any(|pair| pair[0].try_immediate(1).ok() == Some(SYS_EXIT) && pair[1].mnemonic() == Mnemonic::Syscall)
    }

    /// Where an instruction loads `target` into a register: `mov $target, %e..` or `lea target(%rip), %r..`.
    pub fn references(self, target: u64) -> impl Iterator<Item = u64> {
        let windows = self.bytes.array_windows().enumerate();
        windows.filter_map(move |(offset, &[first, second, operand @ ..]): (_, &[u8; 6])| {
            let end = self.start.wrapping_add(offset as u64 + 6);
            let operand = i32::from_le_bytes(operand);
            let loaded = match (first, second) {
                (0x8d, _) if second & 0xc7 == 0x05 => end.wrapping_add_signed(operand.into()),
                (_, 0xb8..=0xbf) => operand.cast_unsigned().into(),
                _ => return None,
            };
            (loaded == target).then(|| end.wrapping_sub(1))
        })
    }

    /// The instruction at `address`, as `objdump` and `perf annotate` write it.
    pub fn text_at(self, address: u64) -> String {
        let (mut formatter, mut text) = (GasFormatter::new(), String::new());
        let options = formatter.options_mut();
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_first_operand_char_index(7);
        self.instructions(address).take(1).for_each(|instruction| formatter.format(&instruction, &mut text));
        text
    }
}
