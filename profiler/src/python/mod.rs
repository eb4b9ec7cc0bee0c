//! CPython: finding the interpreter, reading what the kernel sent of it, and placing its frames.

mod code;
mod collector;
mod detect;
mod generated;
mod layout;
mod layouts;
mod lines;
pub mod nuitka;
mod objects;
mod plumbing;
mod release;
mod splice;
mod stubs;
mod threading;

pub use code::CodeObject;
pub use collector::name_collector;
pub use detect::{Runtime, detect};
pub use generated::identify;
pub use objects::{Object, Objects};
pub use plumbing::{is_greenlet_root, is_plumbing};
pub use release::Unsupported;
pub use splice::{Placed, place};
pub use stubs::{Owner, Stub};
pub use threading::{ThreadFacts, Threading, is_better_name};
