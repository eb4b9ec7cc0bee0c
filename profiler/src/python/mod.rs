//! CPython: finding the interpreter, reading what the kernel sent of it, and placing its frames.

mod code;
mod detect;
mod layout;
mod layouts;
mod lines;
mod plumbing;
mod release;
mod splice;

pub use code::CodeObject;
pub use detect::{Runtime, detect};
pub use plumbing::{is_greenlet_root, is_plumbing};
pub use release::Unsupported;
pub use splice::{Placed, place};
