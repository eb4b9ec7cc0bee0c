//! The host's picture of the targets: their processes, address spaces and files.

mod code_objects;
mod cpu_time;
mod frameless;
mod generated;
mod load_bias;
mod modules;
mod moved_code;
mod opening;
mod process;
mod processes;
mod space;
mod thread_names;

pub use modules::{Loaded, ModuleId, Modules};
pub use opening::{Roots, without_deleted_mark};
pub use process::{Image, Process};
pub use processes::Processes;
pub use space::{Mapping, Space};
pub use thread_names::SampledThread;
