//! Turns a window's counted addresses into a profile, with functions and source lines.

mod calls;
mod labels;
mod locations;
mod samples;
mod snapshot;
mod source_files;
mod stacks;
mod symbolizer;
mod thread;

pub use snapshot::Snapshot;
pub(crate) use symbolizer::SampledModule;
pub use symbolizer::Symbolizer;
pub use thread::{Pending, SharedSymbolizer, SymbolizerThread};
