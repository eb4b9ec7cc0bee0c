//! Makes rules from what is known of a frame: by running its code, or from Go's table.

use sampler_walker::cpu::{FRAME_POINTER, LINK, Rule, STACK_POINTER, Saved};

use super::{Instruction, flow};
use crate::unwind::analysis::Path;
use crate::unwind::code::Flow;
use crate::unwind::symbolic::{Machine, State, Symbol, Value};

/// The rule at the start of `path`, which is now about to leave its function by `exit`.
pub(in crate::unwind) fn rule_at_exit(machine: &mut Machine, path: &Path, exit: &Instruction) -> Option<Rule> {
    let cfa = path.state.sp();
    let Symbol::Initial(base) = machine.symbol(cfa) else { return None };
    let saved = |value: Value, register| match machine.place_of_loaded(value, cfa) {
        _ if value == Value::initial(register) => Saved::Unchanged,
        place => place.map_or(Saved::Lost, Saved::At),
    };
    // A plain `ret` names its register. Any other way out takes the link register.
    let is_plain_return = flow(exit) == Flow::Return && exit.bits(10, 2) == 0;
    let holder = if is_plain_return { exit.bits(5, 5) as usize } else { LINK.into() };
    let link = saved(path.state.registers[holder], LINK);
    // A call overwrites the link register. A path that still uses it has run off the end of its function.
    if link == Saved::Unchanged && path.call_sp.is_some() {
        return None;
    }
    Some(Rule::new(base, cfa.offset, link, saved(path.state.registers[usize::from(FRAME_POINTER)], FRAME_POINTER)))
}

/// The rule in `state`, which was reached from a function's first instruction.
pub(in crate::unwind) fn rule_since_entry(state: &State) -> Option<Rule> {
    // A saved copy goes first, since another path to this place may have changed the register.
    let saved = |register| match state.place_of_saved(register).filter(|&place| is_in_use(state, place)) {
        None if state.is_unchanged(register) => Saved::Unchanged,
        place => place.map_or(Saved::Lost, Saved::At),
    };
    [STACK_POINTER, FRAME_POINTER].into_iter().find_map(|base| {
        let offset = Value::initial(STACK_POINTER).offset_from(state.registers[usize::from(base)])?;
        Some(Rule::new(base, offset, saved(LINK), saved(FRAME_POINTER)))
    })
}

/// Whether the stack pointer has not moved back above `place`.
fn is_in_use(state: &State, place: i64) -> bool {
    state.sp().offset_from(Value::initial(STACK_POINTER)).is_none_or(|depth| depth <= place)
}

/// Go keeps the return address at the stack pointer, and the caller's frame pointer just below it.
pub fn go_rule(size: i64, has_switched_stack: bool) -> Rule {
    let (link, frame_pointer) = (Saved::At(size.wrapping_neg()), Saved::At((-8i64).wrapping_sub(size)));
    match size {
        0 => Rule::NO_FRAME,
        _ if has_switched_stack => Rule::new(FRAME_POINTER, size.wrapping_add(8), link, frame_pointer),
        _ => Rule::new(STACK_POINTER, size, link, frame_pointer),
    }
}
