//! Folded stacks: frames from the root, joined by `;`, then a space and a count.

mod count;
mod frames;
mod lines;
mod read;
mod write;

pub(super) use frames::{Spelling, is_python_file, spell_all};
pub(super) use read::read;
pub(super) use write::{escape, write};

use crate::Format;

impl Format {
    pub const FOLDED: Self = Self {
        options: &["show", "lines", "addresses", "threads", "by"],
        shows_stacks: true,
        ..Self::new("folded", "Folded stacks", &[".folded", ".collapsed"], write)
    };
}

/// What bcc puts between a stack's user frames and its kernel frames.
const KERNEL_FOLLOWS: &str = "-";
