//! The programs that finish a hardware counter's samples after its NMI, and the samples that they
//! have parked. `programs/overflow.rs` explains the method.

use std::os::fd::AsRawFd;

use anyhow::{Context, Result, bail};
use aya::maps::{Array, HashMap, Map, MapData};
use aya::programs::RawTracePoint;
use bytemuck::cast;
use memmap2::{MmapOptions, MmapRaw};
use perf_event::events::Software;
use perf_event::{Builder, Counter};
use sampler_ebpf::memory::PAGE_BYTES;
use sampler_ebpf::records::Overflow;

use super::loader::{Kernel, explain};

const PROGRAMS: [(&str, &str); 2] = [("finish_overflows", "irq_work_exit"), ("park_overflows", "sched_switch")];

pub struct Overflows {
    parked: HashMap<MapData, u64, [u8; size_of::<Overflow>()]>,
    /// The kernel empties the map when this descriptor of it is closed.
    _self_interrupts: (Array<MapData, i32>, Vec<(Counter, MmapRaw)>),
}

impl Overflows {
    /// The samples whose threads have not run since.
    pub fn parked(&self) -> Vec<Overflow> {
        self.parked.iter().flatten().map(|(_, overflow)| cast(overflow)).collect()
    }

    /// Takes a sample from the kernel. False if its thread has run again, and so has reported it.
    pub fn claim(&mut self, overflow: &Overflow) -> bool {
        let is_same = |now| cast::<_, Overflow>(now).record.sample.time_ns == overflow.record.sample.time_ns;
        self.parked.get(&overflow.task, 0).is_ok_and(is_same) && self.parked.remove(&overflow.task).is_ok()
    }
}

impl Kernel {
    pub fn start_overflows(&mut self, cpus: &[u32]) -> Result<Overflows> {
        for (name, tracepoint) in PROGRAMS {
            let program = self.program::<RawTracePoint>(name)?;
            program.load().and_then(|()| program.attach(tracepoint)).map_err(|error| explain(error.into()))?;
        }
        let Some(Map::PerfEventArray(map)) = self.programs.take_map("SELF_INTERRUPTS") else {
            bail!("no map SELF_INTERRUPTS")
        };
        // aya would only fill it with buffers that must be read.
        let mut descriptors = Array::try_from(Map::Array(map))?;
        let mut events = Vec::new();
        for &cpu in cpus {
            let event =
                self_interrupt_on(cpu).context("cannot open perf events; run it with sudo, or see `sampler doctor`")?;
            descriptors.set(cpu, event.0.as_raw_fd(), 0)?;
            events.push(event);
        }
        let parked = self.programs.take_map("PARKED").context("no map PARKED")?.try_into()?;
        Ok(Overflows { parked, _self_interrupts: (descriptors, events) })
    }
}

/// An event that wakes its readers at each record, which the kernel does from an interrupt. Its buffer
/// is mapped read-only, so it is overwritten and never full.
fn self_interrupt_on(cpu: u32) -> std::io::Result<(Counter, MmapRaw)> {
    let mut builder = Builder::new(Software::BPF_OUTPUT);
    let counter = builder.any_pid().one_cpu(cpu as usize).sample_period(1).wakeup_events(1).enabled(true).build()?;
    let buffer = MmapOptions::new().len(2 * PAGE_BYTES as usize).map_raw_read_only(counter.as_raw_fd())?;
    Ok((counter, buffer))
}
