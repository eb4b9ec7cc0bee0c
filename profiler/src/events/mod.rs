//! The perf events that trigger samples.

mod cpus;
mod sampling;

pub use cpus::{has_hardware_counters, max_sample_rate, online_cpus};
pub use sampling::{Rate, Sampling, Trigger, Where};
