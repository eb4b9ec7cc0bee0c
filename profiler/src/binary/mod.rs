//! A target's files: opening them safely, and reading their structure.

mod compressed;
mod elf;
mod elf_symbols;
pub mod go;
mod mapped;
mod module;
mod root;

pub use compressed::unpack;
pub use elf::Elf;
pub use elf_symbols::Symbol;
pub use module::{Contents, Generated, Module};
pub use root::{Root, reopen_regular};
