//! Packs one row of call frame information into a [`Rule`].
//!
//! A row with an expression, as for a frame that holds SVE's vectors, becomes [`Rule::MISSING`], which has the recorder
//! analyse the code instead.

use gimli::{
    AArch64, BaseAddresses, CallFrameInstruction, CfaRule, FrameDescriptionEntry, RegisterRule, UnwindSection,
    UnwindTableRow, Vendor,
};
use sampler_walker::cpu::{Rule, STACK_POINTER, Saved};

use crate::unwind::cfi::Reader;

/// For the instruction that says whether the return address is signed. The walker strips it either way.
pub const CFI_VENDOR: Vendor = Vendor::AArch64;

/// What holds for all rows of a function.
pub struct CfiFunction {
    returns_through_link: bool,
    /// Where the link register is declared undefined, which marks a root. A row does not tell that from a register
    /// that was never mentioned, and so is unchanged.
    root_from: u64,
}

impl CfiFunction {
    pub fn of<'a>(
        entry: &FrameDescriptionEntry<Reader<'a>>,
        section: &impl UnwindSection<Reader<'a>>,
        bases: &BaseAddresses,
    ) -> Self {
        let (common, mut address) = (entry.cie(), entry.initial_address());
        let mut instructions = [common.instructions(section, bases), entry.instructions(section, bases)]
            .into_iter()
            .flat_map(|mut list| std::iter::from_fn(move || list.next().ok().flatten()));
        let root_from = instructions.find_map(|instruction| {
            if let CallFrameInstruction::AdvanceLoc { delta } = instruction {
                address = address.wrapping_add(common.code_alignment_factor().wrapping_mul(delta.into()));
            }
            (instruction == CallFrameInstruction::Undefined { register: AArch64::X30 }).then_some(address)
        });
        let returns_through_link = common.return_address_register() == AArch64::X30;
        Self { returns_through_link, root_from: root_from.unwrap_or(u64::MAX) }
    }

    pub fn rule_of<'a>(&self, row: &UnwindTableRow<usize>, _: &impl UnwindSection<Reader<'a>>) -> Rule {
        let saved = |register| match row.register(register) {
            RegisterRule::Undefined | RegisterRule::SameValue => Saved::Unchanged,
            RegisterRule::Offset(offset) => Saved::At(offset),
            _ => Saved::Lost,
        };
        match (row.cfa(), saved(AArch64::X30)) {
            _ if !self.returns_through_link => Rule::MISSING,
            (_, Saved::Unchanged) if row.start_address() >= self.root_from => Rule::ROOT,
            // glibc's resolver of lazy bindings does not count the pair that the stub before it has pushed.
            (&CfaRule::RegisterAndOffset { register: AArch64::SP, offset }, Saved::At(8)) => {
                Rule::new(STACK_POINTER, offset.saturating_add(16), Saved::At(-8), saved(AArch64::X29))
            }
            (&CfaRule::RegisterAndOffset { register, offset }, link) => {
                Rule::new(u8::try_from(register.0).unwrap_or(u8::MAX), offset, link, saved(AArch64::X29))
            }
            _ => Rule::MISSING,
        }
    }
}
