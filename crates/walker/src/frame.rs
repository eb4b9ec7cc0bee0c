//! A native frame, in terms that hold on any CPU.

use bytemuck::{Pod, Zeroable};

/// An instruction pointer that knows whether it is a return address.
///
/// A call can be the last instruction of its function, so a return address is looked up at
/// minus one. An interrupted address is looked up as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct CodeAddress(u64);

impl CodeAddress {
    const INTERRUPTED: u64 = 1 << 63;

    #[inline(always)]
    pub fn interrupted(address: u64) -> Self {
        Self(address | Self::INTERRUPTED)
    }

    #[inline(always)]
    pub fn returning_to(address: u64) -> Self {
        Self(address & !Self::INTERRUPTED)
    }

    #[inline(always)]
    pub fn is_interrupted(self) -> bool {
        self.0 & Self::INTERRUPTED != 0
    }

    /// Where execution goes on.
    #[inline(always)]
    pub fn get(self) -> u64 {
        self.0 & !Self::INTERRUPTED
    }

    /// An address within the instruction that this frame is executing.
    #[inline(always)]
    pub fn for_lookup(self) -> u64 {
        self.get().wrapping_add(self.0 >> 63).wrapping_sub(1)
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct NativeFrame {
    pub ip: CodeAddress,
    pub sp: u64,
}

/// Why a step gave no caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Root,
    NoRule,
    RegisterLost,
    StackUnreadable,
}
