//! Small questions about machine code. The CPU's module answers more of them.

use std::collections::BTreeSet;
use std::ops::Range;

use super::cpu::{CALL_LENGTHS, Instruction, LONGEST_STUB, flow, is_landing_pad};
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

/// Where execution goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    SystemCall,
    /// With its target, unless it is through a pointer.
    Call(Option<u64>),
    Jump(u64),
    MayJump(u64),
    /// Through the pointer at this address, as a stub jumps to another file's function.
    JumpThroughSlot(u64),
    /// A tail call, or merely a `switch`.
    JumpThroughRegister,
    Return,
    Trap,
}

impl Flow {
    fn ends_run(self) -> bool {
        !matches!(self, Self::Next | Self::SystemCall | Self::Call(_) | Self::MayJump(_))
    }
}

impl<'a> MachineCode<'a> {
    /// The bytes before `address`, and those from it on.
    pub(super) fn split(self, address: u64) -> (&'a [u8], &'a [u8]) {
        self.bytes.split_at_checked(address.wrapping_sub(self.start) as usize).unwrap_or_default()
    }

    pub(super) fn instructions_in(self, range: Range<u64>) -> impl Iterator<Item = Instruction> + 'a {
        self.instructions(range.start).take_while(move |instruction| instruction.ip() < range.end)
    }

    /// The call that ends at `address`. Every real return address has one.
    pub fn call_before(self, address: u64) -> Option<Branch> {
        CALL_LENGTHS.into_iter().find_map(|length| {
            let call = self.instructions(address.wrapping_sub(length)).next()?;
            let Flow::Call(target) = flow(&call) else { return None };
            (call.next_ip() == address).then_some(Branch { end: address, target, is_call: true })
        })
    }

    /// The end of the first instruction from `address` that execution cannot run past.
    pub fn end_of_straight_run(self, address: u64) -> u64 {
        let mut end = address;
        for instruction in self.instructions(address).take(40) {
            end = instruction.next_ip();
            if flow(&instruction).ends_run() {
                break;
            }
        }
        end
    }

    /// Where the code at `address` goes if it is nothing but a direct jump.
    pub fn thunk_target(self, address: u64) -> Option<u64> {
        let first = self.instructions(address).take(2).find(|instruction| !is_landing_pad(instruction))?;
        if let Flow::Jump(target) = flow(&first) { Some(target) } else { None }
    }

    /// The address of the pointer that the stub at `address` jumps through.
    pub fn stub_slot(self, address: u64) -> Option<u64> {
        let mut flows = self.instructions(address).take(LONGEST_STUB).map(|instruction| flow(&instruction));
        if let Flow::JumpThroughSlot(slot) = flows.find(|flow| flow.ends_run())? { Some(slot) } else { None }
    }

    /// The calls of a function, and its direct jumps to other code.
    pub fn branches(self, function: Range<u64>) -> Vec<Branch> {
        let branch = |instruction: Instruction| {
            let (direct, is_call) = match flow(&instruction) {
                Flow::Call(target) => (target, true),
                Flow::Jump(target) | Flow::MayJump(target) => (Some(target), false),
                _ => return None,
            };
            let target = direct.filter(|&target| self.stub_slot(target).is_none());
            let leaves = target.is_some_and(|target| !function.contains(&target));
            (is_call || leaves).then_some(Branch { end: instruction.next_ip(), target, is_call })
        };
        self.instructions_in(function.clone()).filter_map(branch).collect()
    }

    /// The return instructions that the function at `entry` can end with, through its tail calls too. `target_in_slot`
    /// says where a stub leads.
    pub fn returns(self, entry: u64, target_in_slot: impl Fn(u64) -> Option<u64>) -> Vec<u64> {
        const MOST_INSTRUCTIONS: usize = 1 << 12;
        const MOST_STUBS: usize = 8;
        let (mut seen, mut starts, mut returns, mut stubs) = (BTreeSet::new(), vec![entry], Vec::new(), 0..MOST_STUBS);
        while let Some(start) = starts.pop() {
            let is_new = |instruction: &Instruction| seen.len() < MOST_INSTRUCTIONS && seen.insert(instruction.ip());
            for instruction in self.instructions(start).take_while(is_new) {
                match flow(&instruction) {
                    Flow::Jump(target) | Flow::MayJump(target) => starts.push(target),
                    Flow::JumpThroughSlot(slot) => starts.extend(stubs.next().and_then(|_| target_in_slot(slot))),
                    Flow::Return => returns.push(instruction.ip()),
                    _ => {}
                }
                if flow(&instruction).ends_run() {
                    break;
                }
            }
        }
        returns
    }

    pub fn listing(self, function: Range<u64>) -> Vec<listing::Instruction> {
        let describe = |instruction: Instruction| listing::Instruction {
            address: FileAddress(instruction.ip()),
            end: FileAddress(instruction.next_ip()),
            is_call: flow(&instruction) != Flow::Next,
            is_system_call: flow(&instruction) == Flow::SystemCall,
            callee: if let Flow::Call(target) = flow(&instruction) { target.map(FileAddress) } else { None },
        };
        self.instructions_in(function).map(describe).collect()
    }

    /// The targets of the direct jumps in `start..end`.
    pub fn jump_targets(self, start: u64, end: u64) -> impl Iterator<Item = u64> + 'a {
        self.instructions_in(start..end).filter_map(|instruction| match flow(&instruction) {
            Flow::Jump(target) | Flow::MayJump(target) => Some(target),
            _ => None,
        })
    }
}
