//! Packs one row of call frame information into a [`Rule`].
//!
//! DWARF allows any expression. The few that compilers and the C library emit are recognised,
//! and the rest become [`Rule::MISSING`], which has the recorder analyse the code instead.

use gimli::constants::{
    DW_OP_and, DW_OP_breg0, DW_OP_breg6, DW_OP_breg7, DW_OP_breg16, DW_OP_deref, DW_OP_ge, DW_OP_lit0, DW_OP_lit3,
    DW_OP_lit15, DW_OP_plus, DW_OP_plus_uconst, DW_OP_shl,
};
use gimli::{
    BaseAddresses, CfaRule, FrameDescriptionEntry, Reader as _, Register, RegisterRule, UnwindSection, UnwindTableRow,
    Vendor, X86_64,
};
use sampler_walker::cpu::{Kind, RSP, Rule, Saved};

use crate::unwind::cfi::Reader;

pub const CFI_VENDOR: Vendor = Vendor::Default;

/// What holds for all rows of a function.
pub struct CfiFunction {
    is_signal_frame: bool,
}

impl CfiFunction {
    pub fn of<'a>(
        entry: &FrameDescriptionEntry<Reader<'a>>,
        _: &impl UnwindSection<Reader<'a>>,
        _: &BaseAddresses,
    ) -> Self {
        Self { is_signal_frame: entry.is_signal_trampoline() }
    }

    pub fn rule_of<'a>(&self, row: &UnwindTableRow<usize>, section: &impl UnwindSection<Reader<'a>>) -> Rule {
        let number = |register: Register| u8::try_from(register.0).unwrap_or(u8::MAX);
        let rule = match (row.cfa(), row.register(X86_64::RA)) {
            (_, RegisterRule::Undefined) => return Rule::ROOT,
            (CfaRule::Expression(_), _) if self.is_signal_frame => return Rule::SIGNAL,
            (&CfaRule::RegisterAndOffset { register, offset }, RegisterRule::Offset(-8)) => {
                Rule::new(Kind::Offset, number(register), offset)
            }
            (&CfaRule::RegisterAndOffset { register, offset }, RegisterRule::Register(holder)) => {
                Rule::new(Kind::ReturnInRegister, number(register), offset).with_extra(holder.0.into())
            }
            (CfaRule::Expression(expression), RegisterRule::Offset(-8)) => expression
                .get(section)
                .ok()
                .and_then(|expression| plt(&expression.0).or_else(|| indirect(expression.0)))
                .unwrap_or(Rule::MISSING),
            _ => Rule::MISSING,
        };
        let saved = |register| match row.register(register) {
            RegisterRule::Undefined | RegisterRule::SameValue => Saved::Unchanged,
            RegisterRule::Offset(offset) => Saved::At(offset),
            RegisterRule::Expression(expression)
                if expression.get(section).is_ok_and(|expression| *expression.0 == [DW_OP_breg6.0, 0]) =>
            {
                Saved::AtFramePointer
            }
            _ => Saved::Lost,
        };
        rule.saving(saved(X86_64::RBP), saved(X86_64::RBX))
    }
}

/// RSP + 8 + 8 × (RIP mod 16 ≥ N).
fn plt(expression: &[u8]) -> Option<Rule> {
    let rest = expression.strip_prefix(&[DW_OP_breg7.0, 8, DW_OP_breg16.0, 0, DW_OP_lit15.0, DW_OP_and.0])?;
    let [threshold] = rest.strip_suffix(&[DW_OP_ge.0, DW_OP_lit3.0, DW_OP_shl.0, DW_OP_plus.0])? else { return None };
    Some(Rule::new(Kind::Plt, RSP, 8).with_extra(threshold.checked_sub(DW_OP_lit0.0)?.into()))
}

/// *(register + offset), perhaps plus a constant.
fn indirect(mut expression: Reader<'_>) -> Option<Rule> {
    let base = expression.read_u8().ok()?.checked_sub(DW_OP_breg0.0)?;
    let offset = expression.read_sleb128().ok()?;
    let addend = match *expression.strip_prefix(&[DW_OP_deref.0])? {
        [] => 0,
        [operation, addend] if operation == DW_OP_plus_uconst.0 && addend % 8 == 0 => addend,
        _ => return None,
    };
    Some(Rule::new(Kind::Indirect, base, offset).with_extra(u64::from(addend) / 8))
}
