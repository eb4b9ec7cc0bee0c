//! Packs one row of call frame information into a [`Rule`].
//!
//! A row with an expression, as for a frame that holds SVE's vectors, becomes [`Rule::MISSING`], which has the recorder
//! analyse the code instead.

use gimli::{
    AArch64, BaseAddresses, CallFrameInstruction, CfaRule, FrameDescriptionEntry, RegisterRule, UnwindSection,
    UnwindTableRow, Vendor,
};
use sampler_walker::cpu::{Rule, Saved};

use crate::unwind::cfi::Reader;

/// For the instruction that says whether the return address is signed. The walker strips it either way.
pub const CFI_VENDOR: Vendor = Vendor::AArch64;

/// What holds for all rows of a function.
pub struct CfiFunction {
    returns_through_link: bool,
    /// Where the link register is declared undefined, which marks a root. A row does not tell that from a register
    /// that was never mentioned, and so is unchanged.
    root_from: u64,
    /// glibc's resolver of lazy bindings does not count the pair that the stub before it has pushed, and so has its
    /// return address above its frame.
    uncounted_bytes: i64,
}

impl CfiFunction {
    pub fn of<'a>(
        entry: &FrameDescriptionEntry<Reader<'a>>,
        section: &impl UnwindSection<Reader<'a>>,
        bases: &BaseAddresses,
    ) -> Self {
        let (common, mut address) = (entry.cie(), entry.initial_address());
        let returns_through_link = common.return_address_register() == AArch64::X30;
        let mut function = Self { returns_through_link, root_from: u64::MAX, uncounted_bytes: 0 };
        for mut instructions in [common.instructions(section, bases), entry.instructions(section, bases)] {
            while let Ok(Some(instruction)) = instructions.next() {
                match instruction {
                    CallFrameInstruction::AdvanceLoc { delta } => {
                        address = address.wrapping_add(common.code_alignment_factor().wrapping_mul(delta.into()))
                    }
                    CallFrameInstruction::Undefined { register: AArch64::X30 } => {
                        function.root_from = function.root_from.min(address)
                    }
                    CallFrameInstruction::OffsetExtendedSf { register: AArch64::X30, factored_offset }
                        if factored_offset.wrapping_mul(common.data_alignment_factor()) == 8 =>
                    {
                        function.uncounted_bytes = 16
                    }
                    _ => {}
                }
            }
        }
        function
    }

    pub fn rule_of<'a>(&self, row: &UnwindTableRow<usize>, _: &impl UnwindSection<Reader<'a>>) -> Rule {
        let saved = |register| match row.register(register) {
            RegisterRule::Undefined | RegisterRule::SameValue => Saved::Unchanged,
            RegisterRule::Offset(offset) => Saved::At(offset.saturating_sub(self.uncounted_bytes)),
            _ => Saved::Lost,
        };
        match (row.cfa(), saved(AArch64::X30)) {
            _ if !self.returns_through_link => Rule::MISSING,
            (_, Saved::Unchanged) if row.start_address() >= self.root_from => Rule::ROOT,
            (&CfaRule::RegisterAndOffset { register, offset }, link) => {
                let offset = offset.saturating_add(self.uncounted_bytes);
                Rule::new(u8::try_from(register.0).unwrap_or(u8::MAX), offset, link, saved(AArch64::X29))
            }
            _ => Rule::MISSING,
        }
    }
}
