//! Something that holds a target's machine code.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Elf, Generated, Root};

pub struct Module {
    /// As the target sees it, or `[vdso]` or `[anon]`.
    pub path: PathBuf,
    /// The target's root, where its debug files and JIT map are.
    pub root: Option<Arc<Root>>,
    pub contents: Contents,
}

#[expect(clippy::large_enum_variant, reason = "nearly every module is an ELF file")]
pub enum Contents {
    Elf(Elf),
    /// Code that one process made while running, or mapped from a file that is not ELF. Its addresses are runtime
    /// addresses.
    Generated(Generated),
    /// A file that could not be opened or parsed, and why. Its addresses are file offsets.
    Unreadable(String),
}

impl Module {
    pub const VDSO: &str = "[vdso]";
    pub const GENERATED: &str = "[anon]";

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn elf(&self) -> Option<&Elf> {
        match &self.contents {
            Contents::Elf(elf) => Some(elf),
            _ => None,
        }
    }

    pub fn is_generated(&self) -> bool {
        matches!(self.contents, Contents::Generated(_))
    }
}
