//! Finds the caller of a function that keeps its return address in arm64's link register, which `/proc` does not show
//! of a blocked thread.
//!
//! The next return address is on the stack, and the call before it names the missing function. That is accepted if
//! it calls ours, and if its own rule leads to that very return address.

use std::ops::Range;

use sampler_walker::CodeAddress;
use sampler_walker::cpu::{LINK, Registers, Rule};
use sampler_walker::memory::Memory;

use super::{PEEK_WINDOW_BYTES, Unwinder};

const MOST_FRAME_WORDS: i64 = 128;
const MOST_FUNCTION_BYTES: u64 = 64 << 10;

impl<M: Memory> Unwinder<'_, M> {
    pub(super) fn caller_without_link(&mut self, rule: Rule, registers: &Registers) -> Option<Registers> {
        let (own, mut with_any_link) = (self.function_at(registers.ip)?, *registers);
        with_any_link.set(LINK, Some(0));
        let caller = self.apply(rule, &with_any_link).ok()?;
        (1..=MOST_FRAME_WORDS).find_map(|words| {
            let next = self.checked(Rule::of_size(words), &caller)??.ip;
            let mapping = self.mapping_at(next)?;
            let call = self.with_code(&mapping, next, PEEK_WINDOW_BYTES, |code| code.call_before(next.get()))??;
            let ip = self.call_of(&own, call.target?)?;
            let (caller, mapping) = (Registers { ip, ..caller }, self.mapping_at(ip)?);
            let rule = self.table_rule(&mapping, ip);
            (self.apply(rule, &caller).ok()?.ip == next).then_some(caller)
        })
    }

    fn function_at(&mut self, ip: CodeAddress) -> Option<Range<u64>> {
        let mapping = self.mapping_at(ip)?;
        // This builds the file's table.
        self.table_rule(&mapping, ip);
        self.modules[mapping.module].function_around(&mapping, ip)
    }

    /// Where a call of `target` really goes.
    fn past_stub(&mut self, target: u64) -> Option<CodeAddress> {
        let ip = CodeAddress::interrupted(target);
        let mapping = self.mapping_at(ip)?;
        match self.with_code(&mapping, ip, PEEK_WINDOW_BYTES, |code| code.stub_slot(target))? {
            Some(slot) => {
                self.has_read_live.set(true);
                self.live.word(slot).map(CodeAddress::interrupted)
            }
            None => Some(ip),
        }
    }

    /// The return address of the call of `callee` in the function that `target` leads to. Of several calls, any would
    /// give the right function, but one from another file might blame the wrong line of the user's code.
    fn call_of(&mut self, callee: &Range<u64>, target: u64) -> Option<CodeAddress> {
        let entry = self.past_stub(target)?;
        let (mapping, function) = (self.mapping_at(entry)?, self.function_at(entry)?);
        let function = function.start..function.end.min(function.start.saturating_add(MOST_FUNCTION_BYTES));
        let listing = self.with_code(&mapping, entry, 0, |code| code.listing(function))?;
        let mut calls = listing.into_iter().filter(|instruction| {
            let target = instruction.callee.and_then(|target| self.past_stub(target.0));
            target.is_some_and(|target| callee.contains(&target.get()))
        });
        let first =
            calls.next().filter(|_| mapping.holds(CodeAddress::interrupted(callee.start)) || calls.next().is_none())?;
        Some(CodeAddress::returning_to(first.end.0))
    }
}
