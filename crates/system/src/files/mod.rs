//! The files and folders that a user names: written whole or not at all, and never with more rights
//! than that user has.

mod caller;
mod destination;
mod folder;
mod links;
mod rescue;
mod temporary;

pub use caller::{Caller, state_folder};
pub use destination::Destination;
pub use folder::{Entered, Folder};
pub use links::{met_a_link, open_to_read};
pub use rescue::save_elsewhere;
pub use temporary::TemporaryFile;
