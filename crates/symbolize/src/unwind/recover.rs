//! The rules worth trying where unwind data is absent or wrong. The walker checks each against
//! the stack, and takes the first that leads to a real return address.

use sampler_walker::cpu::Rule;

use super::analysis::{from_entry, towards_return};
use super::code::MachineCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guess {
    pub rule: Rule,
    /// Derived from the code itself, as opposed to a convention that it may not follow.
    pub proven: bool,
}

/// The rules for the frame that goes on at `address`, the most trustworthy first.
pub fn guesses(
    code: MachineCode<'_>,
    address: u64,
    after_call: bool,
    function_start: impl FnOnce() -> Option<u64>,
) -> Vec<Guess> {
    let proven = |rule| Guess { rule, proven: true };
    if code.starts_signal_return(address) || (!after_call && code.ends_signal_return(address)) {
        return vec![proven(Rule::SIGNAL)];
    }
    if after_call && code.exits_thread(address) {
        return vec![proven(Rule::ROOT)];
    }
    let findings = towards_return(code, address, after_call);
    let exact = findings.at_return.or_else(|| from_entry(code, function_start()?, address));
    // A frame that has called another is whole, and so is its frame pointer if it has one.
    let at_jump = findings.at_jump.filter(|_| exact.is_none());
    let conventions =
        if after_call { [Some(Rule::FRAME_POINTER), at_jump] } else { [at_jump, Some(Rule::FRAME_POINTER)] };
    exact
        .map(proven)
        .into_iter()
        .chain(conventions.into_iter().flatten().map(|rule| Guess { rule, proven: false }))
        .collect()
}
