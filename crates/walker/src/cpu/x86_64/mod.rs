//! Unwinding on x86-64.

mod conventions;
mod rule;
mod step;

pub use conventions::*;
pub use rule::{Kind, Rule, Saved};
pub use step::{frame_pointer_rule, step, step_within};
