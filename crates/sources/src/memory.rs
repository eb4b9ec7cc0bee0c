//! How a recording of memory samples, and what it may cost.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use sampler_record::Mode;

use crate::ebpf::Budget;
use crate::events::Rate;
use crate::{RecordOptions, Target};

const DEFAULT_SAMPLE_BYTES: u32 = 128 << 10;
const MOST_SAMPLE_BYTES: u64 = 1 << 30;
const DEFAULT_OVERHEAD_PERCENT: u8 = 20;
const BURST: Duration = Duration::from_secs(1);
/// Importing a large Python package takes millions of allocations.
const BURST_OF_IMPORTS: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub struct MemoryPlan {
    /// One allocation is sampled in this many bytes.
    pub sample_bytes: u32,
    pub budget: Budget,
}

impl MemoryPlan {
    /// `None` in any other mode. Any error is a mistake in the options.
    pub(crate) fn of(options: &RecordOptions) -> Result<Option<Self>> {
        if options.mode != Mode::Memory {
            ensure!(options.max_overhead.is_none(), "--max-overhead is for --mode memory; add that, or leave it out");
            return Ok(None);
        }
        ensure!(
            options.events.is_empty() && options.presets.is_empty() && !options.per_task,
            "--mode memory samples no event, since its probes would distort it; leave out --event, --preset and --per-task"
        );
        ensure!(
            !matches!(options.target, Target::All),
            "--mode memory slows every process that it follows, so it does not take --all; give --pid or --cgroup"
        );
        let sample_bytes = match options.rate {
            None => DEFAULT_SAMPLE_BYTES,
            Some(Rate::Events(bytes @ ..=MOST_SAMPLE_BYTES)) => bytes as u32,
            Some(_) => {
                bail!("memory is sampled by bytes; give --interval as a number of them up to 1e9, such as 16384")
            }
        };
        let share = f64::from(options.max_overhead.unwrap_or(DEFAULT_OVERHEAD_PERCENT)) / 100.0;
        let burst = if options.needs_python { BURST_OF_IMPORTS } else { BURST };
        Ok(Some(Self { sample_bytes, budget: Budget { share, burst } }))
    }
}
