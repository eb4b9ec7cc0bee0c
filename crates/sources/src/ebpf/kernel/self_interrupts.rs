//! The perf events by which a program has its CPU interrupt itself, to walk a stack a moment later.

use std::os::fd::AsRawFd;

use anyhow::{Context, Result, bail};
use aya::maps::{Array, Map, MapData};
use memmap2::{MmapOptions, MmapRaw};
use perf_event::events::Software;
use perf_event::{Builder, Counter};
use sampler_system::limits::page_bytes;

pub struct SelfInterrupts {
    /// The kernel empties the map when this descriptor of it is closed.
    _map: Array<MapData, i32>,
    _events: Vec<(Counter, MmapRaw)>,
}

impl SelfInterrupts {
    pub fn open(map: Map, cpus: &[u32]) -> Result<Self> {
        let Map::PerfEventArray(map) = map else { bail!("SELF_INTERRUPTS is no array of perf events") };
        // aya would only fill it with buffers that must be read.
        let (mut map, mut events) = (Array::try_from(Map::Array(map))?, Vec::new());
        for &cpu in cpus {
            let event = event_on(cpu).context("cannot open perf events; run it with sudo, or see `sampler doctor`")?;
            map.set(cpu, event.0.as_raw_fd(), 0)?;
            events.push(event);
        }
        Ok(Self { _map: map, _events: events })
    }
}

/// An event that wakes its readers at each record, which the kernel does from an interrupt. Its buffer
/// is mapped read-only, so it is overwritten and never full.
fn event_on(cpu: u32) -> std::io::Result<(Counter, MmapRaw)> {
    let mut builder = Builder::new(Software::BPF_OUTPUT);
    let counter = builder.any_pid().one_cpu(cpu as usize).sample_period(1).wakeup_events(1).enabled(true).build()?;
    let buffer = MmapOptions::new().len(2 * page_bytes()).map_raw_read_only(counter.as_raw_fd())?;
    Ok((counter, buffer))
}
