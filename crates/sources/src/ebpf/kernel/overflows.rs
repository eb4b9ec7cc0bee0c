//! The programs that finish a hardware counter's samples after its NMI, and the samples that they
//! have parked. `programs/overflow.rs` explains the method.

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData};
use aya::programs::RawTracePoint;
use bytemuck::cast;
use sampler_ebpf::records::Overflow;

use super::loader::{Kernel, explain};
use crate::cpu::SELF_INTERRUPT_TRACEPOINT;

const PROGRAMS: [(&str, &str); 2] =
    [("finish_overflows", SELF_INTERRUPT_TRACEPOINT), ("park_overflows", "sched_switch")];

pub struct Overflows {
    parked: HashMap<MapData, u64, [u8; size_of::<Overflow>()]>,
}

impl Overflows {
    /// The samples whose threads have not run since, with their keys, in the order in which they can be claimed.
    pub fn parked(&self) -> Vec<(u64, Overflow)> {
        let mut parked: Vec<_> = self.parked.iter().flatten().map(|(key, overflow)| (key, cast(overflow))).collect();
        parked.sort_by_key(|&(key, _)| std::cmp::Reverse(key));
        parked
    }

    /// Takes a sample from the kernel. False if its thread has run again, and so has reported it.
    ///
    /// A thread's first key goes last, since the kernel looks at that one alone to see whether any is parked.
    pub fn claim(&mut self, key: u64, overflow: &Overflow) -> bool {
        let is_same = |now| cast::<_, Overflow>(now).record.sample.time_ns == overflow.record.sample.time_ns;
        self.parked.get(&(key + 1), 0).is_err()
            && self.parked.get(&key, 0).is_ok_and(is_same)
            && self.parked.remove(&key).is_ok()
    }
}

impl Kernel {
    pub fn start_overflows(&mut self) -> Result<Overflows> {
        for (name, tracepoint) in PROGRAMS {
            let program = self.program::<RawTracePoint>(name)?;
            program.load().and_then(|()| program.attach(tracepoint)).map_err(|error| explain(error.into()))?;
        }
        Ok(Overflows { parked: self.programs.take_map("PARKED").context("no map PARKED")?.try_into()? })
    }
}
