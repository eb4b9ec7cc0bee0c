//! CPython: finding the interpreter, decoding what the walker read of it, and splicing its frames into native stacks.

mod code;
mod code_objects;
mod collector;
mod detect;
mod frames;
mod functions;
mod generated;
mod layout;
mod layouts;
mod lines;
mod locals;
pub mod nuitka;
mod objects;
mod plumbing;
mod process;
mod release;
mod short_text;
mod splice;
mod stopped;
mod stubs;
mod thread_names;
mod threading;

pub use code::CodeObject;
pub use collector::{is_collector, name_collector};
pub use detect::{Runtime, detect};
pub(crate) use frames::PythonFrame;
pub(crate) use functions::{Origin, PythonFunction, PythonFunctions};
pub use generated::identify;
pub use locals::{FrameLocals, read_locals};
pub use objects::{Object, Objects};
pub use plumbing::{is_greenlet_root, is_plumbing};
pub use process::PythonProcess;
pub use release::Unsupported;
pub use splice::place;
pub use stubs::Stub;
pub use threading::{ThreadFacts, Threading, is_better_name};
