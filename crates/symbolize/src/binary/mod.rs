//! A target's files: opening them safely, and reading their structure.

mod compressed;
mod elf;
mod elf_symbols;
mod generated;
pub mod go;
mod identity;
mod jit_log;
mod mapped;
mod module;
mod root;

pub use compressed::unpack;
pub use elf::Elf;
pub use elf_symbols::Symbol;
pub use generated::{Generated, JitSources, MapWriter, SharedJitSources};
pub use identity::hex;
pub use jit_log::JitLog;
pub use module::{Contents, Module};
pub use root::{Root, reopen_regular};
