//! The sources of samples, and the perf events that trigger them.

pub mod ebpf;
pub mod events;
mod options;
pub mod perf_data;
mod priority;

use anyhow::Result;
use sampler_record::Recorder;

use self::events::Plan;
pub use self::options::{DEFAULT_DEPTH, RecordOptions, Target, process_of};

/// Picks a source, and returns once samples are flowing. `plan` is that of `options`.
pub fn start(options: &RecordOptions, plan: Plan) -> Result<Recorder> {
    ebpf::start(options, plan)
}
