//! A rule says how to get from a frame to its caller's, in one word.
//!
//! The canonical frame address (CFA) is the stack pointer before the call. The return address
//! lies just below it, and saved registers lie further below.

use bytemuck::{Pod, Zeroable};

use super::{RBP, RSP};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The file has no usable unwind data here.
    Missing,
    /// The outermost frame of a thread.
    Root,
    /// CFA = base + offset.
    Offset,
    /// CFA = *(base + offset) + 8 × extra: a realigned stack.
    Indirect,
    /// CFA = RSP + 8, or + 16 from byte `extra` of each 16-byte stub: a lazy PLT.
    Plt,
    /// The kernel's signal frame is at RSP.
    Signal,
    /// CFA = base + offset, and register `extra` holds the return address: `vfork`.
    ReturnInRegister,
}

/// Where a frame keeps its caller's value of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    Unchanged,
    Lost,
    /// At this byte offset from the CFA.
    At(i64),
    /// At the address in RBP.
    AtFramePointer,
}

const SLOT_MASK: u64 = 0xfff;
const SLOT_LOST: u64 = SLOT_MASK;
const SLOT_AT_FRAME_POINTER: u64 = SLOT_MASK - 1;

impl Saved {
    const fn slot(self) -> u64 {
        match self {
            Self::Unchanged => 0,
            Self::AtFramePointer => SLOT_AT_FRAME_POINTER,
            Self::At(offset) if offset < 0 && offset % 8 == 0 && offset.unsigned_abs() / 8 < SLOT_AT_FRAME_POINTER => {
                offset.unsigned_abs() / 8
            }
            Self::At(_) | Self::Lost => SLOT_LOST,
        }
    }

    #[inline(always)]
    fn from_slot(slot: u64) -> Self {
        match slot & SLOT_MASK {
            0 => Self::Unchanged,
            SLOT_LOST => Self::Lost,
            SLOT_AT_FRAME_POINTER => Self::AtFramePointer,
            words => Self::At((words as i64).wrapping_mul(-8)),
        }
    }
}

/// From the lowest bit: kind (4), base (4), extra (4), RBP's slot (12), RBX's slot (12),
/// and the signed offset (28).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Rule(u64);

impl Rule {
    pub const MISSING: Self = Self(Kind::Missing as u64);
    pub const ROOT: Self = Self(Kind::Root as u64);
    pub const SIGNAL: Self = Self(Kind::Signal as u64);
    pub const FRAME_POINTER: Self = Self::new(Kind::Offset, RBP, 16).saving(Saved::At(-16), Saved::Lost);

    /// Gives [`Rule::MISSING`] for values that do not fit.
    pub const fn new(kind: Kind, base: u8, offset: i64) -> Self {
        if base > 15 || offset.unsigned_abs() >= 1 << 27 {
            return Self::MISSING;
        }
        Self(kind as u64 | (base as u64) << 4 | (offset << 36) as u64)
    }

    /// A frame of `words` words above the stack pointer, whose saved registers are not known.
    pub const fn of_size(words: i64) -> Self {
        Self::new(Kind::Offset, RSP, 8 * words).saving(Saved::Lost, Saved::Lost)
    }

    /// Whether the CFA is found from the stack pointer.
    pub fn is_from_stack_pointer(self) -> bool {
        self.is_words_from(RSP)
    }

    /// Whether the frame pointer still has the caller's value, so that following it would skip the caller.
    pub fn is_frameless(self) -> bool {
        (self.kind(), self.base(), self.rbp()) == (Kind::Offset, RSP, Saved::Unchanged)
    }

    /// Gives [`Rule::MISSING`] for a value that does not fit.
    pub const fn with_extra(self, extra: u64) -> Self {
        if self.0 == 0 || extra > 15 { Self::MISSING } else { Self(self.0 | extra << 8) }
    }

    pub const fn saving(self, rbp: Saved, rbx: Saved) -> Self {
        if self.0 == 0 { self } else { Self(self.0 | rbp.slot() << 12 | rbx.slot() << 24) }
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        match self.0 & 15 {
            1 => Kind::Root,
            2 => Kind::Offset,
            3 => Kind::Indirect,
            4 => Kind::Plt,
            5 => Kind::Signal,
            6 => Kind::ReturnInRegister,
            _ => Kind::Missing,
        }
    }

    #[inline(always)]
    pub fn base(self) -> u8 {
        (self.0 >> 4) as u8 & 15
    }

    #[inline(always)]
    pub fn extra(self) -> u8 {
        (self.0 >> 8) as u8 & 15
    }

    #[inline(always)]
    pub fn rbp(self) -> Saved {
        Saved::from_slot(self.0 >> 12)
    }

    #[inline(always)]
    pub fn rbx(self) -> Saved {
        Saved::from_slot(self.0 >> 24)
    }

    /// Whether the CFA is `base` plus a whole number of words.
    #[inline(always)]
    pub fn is_words_from(self, base: u8) -> bool {
        self.0 & (0xff | 7 << 36) == Kind::Offset as u64 | u64::from(base) << 4
    }

    /// How many words below the CFA it has RBP and RBX, unless both are unchanged. 0 is unchanged,
    /// and no other [`Saved`] is as small as a page.
    #[inline(always)]
    pub fn slots(self) -> Option<(u64, u64)> {
        (self.0 >> 12 & 0xff_ffff != 0).then_some((self.0 >> 12 & SLOT_MASK, self.0 >> 24 & SLOT_MASK))
    }

    #[inline(always)]
    pub fn offset(self) -> i64 {
        self.0 as i64 >> 36
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_survive_packing() {
        let rule = Rule::new(Kind::Indirect, 13, -70_000).with_extra(9).saving(Saved::AtFramePointer, Saved::At(-4096));
        assert_eq!((rule.kind(), rule.base(), rule.offset(), rule.extra()), (Kind::Indirect, 13, -70_000, 9));
        assert_eq!((rule.rbp(), rule.rbx()), (Saved::AtFramePointer, Saved::At(-4096)));
    }

    #[test]
    fn what_does_not_fit_is_never_a_wrong_value() {
        assert_eq!(Rule::new(Kind::Offset, RSP, 1 << 27).saving(Saved::At(-16), Saved::Lost), Rule::MISSING);
        assert_eq!(Rule::new(Kind::Offset, 16, 8), Rule::MISSING);
        for offset in [8, 0, -12, -1 << 20, i64::MIN] {
            assert_eq!(Rule::new(Kind::Offset, RSP, 8).saving(Saved::At(offset), Saved::Unchanged).rbp(), Saved::Lost);
        }
    }
}
