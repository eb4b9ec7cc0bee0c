//! The sources of events' names.

mod families;
pub mod kernel;
pub mod libpfm;
mod vendor;

pub use families::Family;
pub use vendor::families_with;
