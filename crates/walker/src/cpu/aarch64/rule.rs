//! A rule says how to get from a frame to its caller's, in one word.
//!
//! The canonical frame address (CFA) is the stack pointer at the call. The return address is either still in the link
//! register, or anywhere in the frame: GCC puts it at the bottom. The caller's frame pointer is saved close to it.

use bytemuck::{Pod, Zeroable};

use super::{FRAME_POINTER, STACK_POINTER};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The file has no usable unwind data here.
    Missing,
    /// The outermost frame of a thread.
    Root,
    /// CFA = base + offset.
    Offset,
    /// The kernel's signal frame is at the stack pointer.
    Signal,
}

/// Where a frame keeps its caller's value of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    Unchanged,
    Lost,
    /// At this byte offset from the CFA.
    At(i64),
}

/// A frame has fewer words than this: 128 MiB.
const WORDS_LIMIT: u64 = 1 << 24;
/// The frame pointer's field is its distance below the return address in words, plus this.
const DISTANCE_BIAS: i64 = 128;
const FRAME_POINTER_LOST: u64 = 255;

/// From the lowest bit: kind (2), base (5), extra (1), the frame pointer's place (8, and 0 if it is unchanged), the
/// return address's words below the CFA (24, and 0 if it is in the link register), and the offset in words (24).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Rule(u64);

const fn words_in(bytes: i64) -> Option<u64> {
    let words = bytes as u64 / 8;
    if bytes % 8 == 0 && words < WORDS_LIMIT { Some(words) } else { None }
}

impl Rule {
    pub const MISSING: Self = Self(Kind::Missing as u64);
    pub const ROOT: Self = Self(Kind::Root as u64);
    pub const SIGNAL: Self = Self(Kind::Signal as u64);
    /// That of a function's first instruction.
    pub const NO_FRAME: Self = Self::new(STACK_POINTER, 0, Saved::Unchanged, Saved::Unchanged);
    pub const FRAME_POINTER: Self = Self::new(FRAME_POINTER, 16, Saved::At(-8), Saved::At(-16));

    /// Gives [`Rule::MISSING`] if the CFA or the return address does not fit.
    pub const fn new(base: u8, offset: i64, link: Saved, frame_pointer: Saved) -> Self {
        let link = match link {
            Saved::Unchanged => Some(0),
            Saved::At(offset @ ..0) => words_in(offset.wrapping_neg()),
            _ => None,
        };
        let (..=STACK_POINTER, Some(offset), Some(link)) = (base, words_in(offset), link) else { return Self::MISSING };
        let frame_pointer = match frame_pointer {
            Saved::Unchanged => 0,
            Saved::At(offset) if offset % 8 == 0 => match DISTANCE_BIAS - offset / 8 - link as i64 {
                field @ 1..=254 => field as u64,
                _ => FRAME_POINTER_LOST,
            },
            _ => FRAME_POINTER_LOST,
        };
        Self(Kind::Offset as u64 | (base as u64) << 2 | frame_pointer << 8 | link << 16 | offset << 40)
    }

    /// A frame of `words` words above the stack pointer, the last of which is its return address.
    pub const fn of_size(words: i64) -> Self {
        Self::new(STACK_POINTER, 8 * words, Saved::At(-8), Saved::Lost)
    }

    /// Whether the CFA is found from the stack pointer.
    pub fn is_from_stack_pointer(self) -> bool {
        (self.kind(), self.base()) == (Kind::Offset, STACK_POINTER)
    }

    /// Whether the frame pointer still has the caller's value, so that following it would skip the caller.
    pub fn is_frameless(self) -> bool {
        self.is_from_stack_pointer() && self.frame_pointer() == Saved::Unchanged
    }

    /// One bit for the caller's own use.
    #[inline(always)]
    pub const fn with_extra(self, extra: u64) -> Self {
        Self(self.0 | (extra & 1) << 7)
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        match self.0 & 3 {
            1 => Kind::Root,
            2 => Kind::Offset,
            3 => Kind::Signal,
            _ => Kind::Missing,
        }
    }

    #[inline(always)]
    pub fn base(self) -> u8 {
        (self.0 >> 2) as u8 & 31
    }

    #[inline(always)]
    pub fn extra(self) -> u8 {
        (self.0 >> 7) as u8 & 1
    }

    #[inline(always)]
    pub fn offset(self) -> i64 {
        (self.0 >> 40) as i64 * 8
    }

    /// The return address's byte offset from the CFA, or 0 if it is in the link register.
    #[inline(always)]
    pub fn link_offset(self) -> i64 {
        ((self.0 >> 16) % WORDS_LIMIT) as i64 * -8
    }

    #[inline(always)]
    pub fn frame_pointer(self) -> Saved {
        match self.0 >> 8 & 0xff {
            0 => Saved::Unchanged,
            FRAME_POINTER_LOST => Saved::Lost,
            field => Saved::At(self.link_offset() + 8 * (DISTANCE_BIAS - field as i64)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_frame_with_its_saved_pair_at_the_bottom_survives_packing() {
        let rule = Rule::new(12, 9 << 20, Saved::At(8 - (9 << 20)), Saved::At(-(9 << 20))).with_extra(1);
        assert_eq!((rule.kind(), rule.base(), rule.offset(), rule.extra()), (Kind::Offset, 12, 9 << 20, 1));
        assert_eq!((rule.link_offset(), rule.frame_pointer()), (8 - (9 << 20), Saved::At(-(9 << 20))));
    }

    #[test]
    fn what_does_not_fit_is_never_a_wrong_value() {
        for (base, offset, link) in [(32, 16, -8), (31, -16, -8), (31, 1 << 27, -8), (31, 16, 8), (31, 16, i64::MIN)] {
            assert_eq!(Rule::new(base, offset, Saved::At(link), Saved::Unchanged), Rule::MISSING);
        }
        for offset in [-12, -4096, 4096, i64::MIN] {
            assert_eq!(Rule::new(31, 16, Saved::At(-8), Saved::At(offset)).frame_pointer(), Saved::Lost);
        }
    }
}
