//! Folded stacks: frames from the root, joined by `;`, then a space and a count.

mod count;
mod frames;
mod lines;
mod read;
mod write;

pub(super) use read::read;
pub(super) use write::write;

/// In the root's place, in a stack of which a part is missing.
const TRUNCATED: &str = "[truncated]";
/// What bcc puts between a stack's user frames and its kernel frames.
const KERNEL_FOLLOWS: &str = "-";
