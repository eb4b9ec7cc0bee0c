//! The perf events that trigger samples.

mod catalog;
mod cpuid;
mod cpus;
mod descriptor;
mod event;
mod field;
mod machine;
mod names;
mod pmu;
mod precise;
mod preset;
mod refusal;
mod resolve;
mod sampling;
mod spelling;
mod trigger;

pub use catalog::{Entry, Kind, catalog};
pub use cpuid::CpuId;
pub use cpus::{cpuinfo, has_hardware_counters, max_kernel_stack, max_sample_rate, online_cpus};
pub use descriptor::Where;
pub use event::{Encoding, Event, Meaning};
pub use machine::Machine;
pub use preset::Preset;
pub use refusal::{UnknownName, explain_refusal};
pub use resolve::resolve;
pub use sampling::{Mode, Pace, Plan, Rate, Sampling};
pub use trigger::Trigger;
