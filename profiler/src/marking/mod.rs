//! Takes the records that a Python program sends of itself, and joins them with its samples.
//!
//! Sampling goes on between regions, and the samples are cut to them afterwards by their times. So
//! entering a region or a span costs the program two records, and no round trip.

mod awaits;
mod call_times;
mod calls;
mod collector;
mod cutting;
mod health;
mod inlets;
mod intervals;
mod kept;
mod name;
mod nesting;
mod pieces;
mod record;
mod span_history;
mod stored;
mod sums;
mod timeline;
mod turns;

pub use collector::Collector;
pub use cutting::RegionProfile;
pub use inlets::{Command, Inlets};
