//! Takes the records that a Python program sends of itself, and joins them with its samples.
//!
//! Sampling goes on between regions, and the samples are cut to them afterwards by their times. So
//! entering a region or a span costs the program two records, and no round trip.

mod collector;
mod cutting;
mod health;
mod inlets;
mod intervals;
mod labels;
mod nesting;
mod record;
mod stored;

pub use collector::Collector;
pub use inlets::{Command, Inlets};
