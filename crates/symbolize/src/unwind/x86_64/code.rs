//! Small questions about x86-64 machine code.

use std::ops::Range;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, Instruction, Mnemonic, OpKind, Register,
};

use crate::{FileAddress, listing};

/// Bytes, and the address of the first.
#[derive(Clone, Copy)]
pub struct MachineCode<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

/// A call, or a jump out of its function.
#[derive(Clone, Copy)]
pub struct Branch {
    /// The address after it.
    pub end: u64,
    /// `None` for a call through a pointer or a stub.
    pub target: Option<u64>,
    pub is_call: bool,
}

/// `mov $15, %rax; syscall` in its two encodings: `rt_sigreturn`.
const SIGNAL_RETURNS: [&[u8]; 2] = [b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", b"\xb8\x0f\0\0\0\x0f\x05"];
const SYSCALL: &[u8] = b"\x0f\x05";

impl<'a> MachineCode<'a> {
    fn split(self, address: u64) -> (&'a [u8], &'a [u8]) {
        self.bytes.split_at_checked(address.wrapping_sub(self.start) as usize).unwrap_or_default()
    }

    /// The instructions from `address` on, in memory order, up to the first invalid one.
    pub fn instructions(self, address: u64) -> impl Iterator<Item = Instruction> + 'a {
        Decoder::with_ip(64, self.split(address).1, address, DecoderOptions::NONE)
            .into_iter()
            .take_while(|instruction| !instruction.is_invalid())
    }

    /// The call that ends at `address`. Every real return address has one.
    pub fn call_before(self, address: u64) -> Option<Instruction> {
        [5, 2, 3, 6, 7, 4].into_iter().find_map(|length| {
            let call = self.instructions(address.wrapping_sub(length)).next()?;
            (call.next_ip() == address && (call.is_call_near() || call.is_call_near_indirect())).then_some(call)
        })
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

    /// The end of the first instruction from `address` that execution cannot run past.
    pub fn end_of_straight_run(self, address: u64) -> u64 {
        let mut end = address;
        for instruction in self.instructions(address).take(40) {
            end = instruction.next_ip();
            if ends_run(&instruction) {
                break;
            }
        }
        end
    }

    /// Where the code at `address` goes if it is nothing but a direct jump.
    pub fn thunk_target(self, address: u64) -> Option<u64> {
        let first =
            self.instructions(address).take(2).find(|instruction| instruction.mnemonic() != Mnemonic::Endbr64)?;
        first.is_jmp_short_or_near().then(|| first.near_branch_target())
    }

    /// The address of the pointer that the stub at `address` jumps through.
    pub fn stub_slot(self, address: u64) -> Option<u64> {
        let jump = self.instructions(address).take(4).find(ends_run)?;
        (jump.is_jmp_near_indirect() && jump.is_ip_rel_memory_operand()).then(|| jump.ip_rel_memory_address())
    }

    /// The calls of a function, and its direct jumps to other code.
    pub fn branches(self, function: Range<u64>) -> Vec<Branch> {
        let instructions = self.instructions(function.start).take_while(|instruction| instruction.ip() < function.end);
        let branch = |instruction: Instruction| {
            let is_call = instruction.is_call_near() || instruction.is_call_near_indirect();
            let direct = (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch_target());
            let target = direct.filter(|&target| self.stub_slot(target).is_none());
            let leaves = target.is_some_and(|target| !function.contains(&target));
            (is_call || leaves).then_some(Branch { end: instruction.next_ip(), target, is_call })
        };
        instructions.filter_map(branch).collect()
    }

    pub fn listing(self, function: Range<u64>) -> Vec<listing::Instruction> {
        let instructions = self.instructions(function.start).take_while(|instruction| instruction.ip() < function.end);
        let describe = |instruction: Instruction| listing::Instruction {
            address: FileAddress(instruction.ip()),
            end: FileAddress(instruction.next_ip()),
            is_call: instruction.flow_control() != FlowControl::Next,
            is_system_call: instruction.mnemonic() == Mnemonic::Syscall,
            callee: instruction.is_call_near().then(|| FileAddress(instruction.near_branch_target())),
        };
        instructions.map(describe).collect()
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

    /// The targets of the direct jumps in `start..end`.
    pub fn jump_targets(self, start: u64, end: u64) -> impl Iterator<Item = u64> + 'a {
        (self.instructions(start).take_while(move |instruction| instruction.ip() < end))
            .filter(|instruction| instruction.op0_kind() == OpKind::NearBranch64 && !instruction.is_call_near())
            .map(|instruction| instruction.near_branch_target())
    }
}

fn ends_run(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Hlt
        || matches!(
            instruction.flow_control(),
            FlowControl::UnconditionalBranch
                | FlowControl::IndirectBranch
                | FlowControl::Return
                | FlowControl::Exception
        )
}
