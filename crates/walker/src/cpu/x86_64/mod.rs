//! Unwinding on x86-64.

mod registers;
mod rule;
mod step;

pub use registers::{RBP, RBX, RSP, Registers, UserContext, argument_of_open_call};
pub use rule::{Kind, Rule, Saved};
pub use step::{frame_pointer_rule, step, step_within};
