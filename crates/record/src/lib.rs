//! The recorder: it takes what a [`Source`] delivers, and makes a profile of it.
//!
//! A source passes samples and changes of processes to the [`Sink`]. That follows each target's address space,
//! finishes the stacks that the source could not, and counts them by address. The [`Recorder`] pauses the source
//! and cuts the counts into windows, and `symbolizing` gives those their names.

pub mod access;
pub mod address_space;
mod aggregation;
mod events;
pub mod health;
pub mod processes;
mod recorder;
pub mod runtime;
mod sink;
pub mod source;
pub mod symbolizing;
mod unwinder;

pub use events::{Events, Mode, SampledEvent, TaskReadings};
pub use recorder::Recorder;
pub use sink::Sink;
pub use source::Source;
