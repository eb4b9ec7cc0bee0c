//! Folded stacks: frames from the root, joined by `;`, then a space and a count.

mod count;
mod frames;
mod lines;
mod openings;
mod parts;
mod read;
mod write;

pub(super) use read::read;
pub(super) use write::{escape, write};

/// What bcc puts between a stack's user frames and its kernel frames.
const KERNEL_FOLLOWS: &str = "-";
