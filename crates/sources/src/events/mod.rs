//! The perf events that trigger samples.

mod catalog;
mod cpuid;
mod cpus;
pub(crate) mod descriptor;
mod event;
mod field;
mod machine;
mod names;
mod perf_event;
mod pmu;
mod precise;
mod preset;
mod refusal;
mod resolve;
mod sampling;
pub mod sideband;
mod spelling;
mod weights;

pub use catalog::{Entry, Kind, catalog};
pub use cpuid::{CpuId, cpu_model};
use cpus::cpuinfo;
pub use cpus::{has_hardware_counters, max_sample_rate, online_cpus};
pub use descriptor::EventScope;
pub use event::{Encoding, Event, Meaning};
pub use machine::Machine;
pub use preset::Preset;
pub use refusal::{NoPmu, UnknownName, explain_refusal};
pub use resolve::resolve;
pub use sampling::{DEFAULT_HZ, Interval, Plan, Rate, Sampling};
pub use weights::{Weights, scale_for};

pub use self::perf_event::PerfEvent;
