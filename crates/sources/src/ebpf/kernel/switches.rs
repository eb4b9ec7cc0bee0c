//! The scheduler's programs, and the maps in which they keep each thread's wait.

use std::io::Read;

use anyhow::{Context, Result};
use aya::Btf;
use aya::maps::{HashMap, MapData};
use aya::programs::{Iter, RawTracePoint};
use bytemuck::cast;
use sampler_ebpf::waits::Wait;

use super::loader::{Kernel, explain};
use crate::cpu::SELF_INTERRUPT_TRACEPOINT;

/// With their tracepoints. The first must be there before the second asks for it.
const PROGRAMS: [(&str, &str); 2] = [("walk_ended_wait", SELF_INTERRUPT_TRACEPOINT), ("sched_switch", "sched_switch")];
const FINDER: &str = "find_blocked";

pub struct WaitTable(HashMap<MapData, u64, [u8; size_of::<Wait>()]>);

impl WaitTable {
    pub fn is_still_in(&self, task: u64, wait: &Wait) -> bool {
        self.0.get(&task, 0).map(cast::<_, Wait>).is_ok_and(|now| (now.start_ns, now.end_ns) == (wait.start_ns, 0))
    }

    pub fn unfinished(&self) -> Vec<Wait> {
        self.0.iter().flatten().map(|(_, wait)| cast::<_, Wait>(wait)).filter(|wait| wait.start_ns != 0).collect()
    }
}

impl Kernel {
    /// Also loads the program for the first event, if that is one that walks stacks itself.
    pub fn load_switches(&mut self, first_event_walks: bool) -> Result<WaitTable> {
        let first_sampler = if first_event_walks { "sample_0" } else { "" };
        self.load_side_by_side(&[PROGRAMS[0].0, PROGRAMS[1].0, first_sampler]);
        for (name, _) in PROGRAMS {
            let program = self.program::<RawTracePoint>(name)?;
            if program.fd().is_err() {
                program.load().map_err(|error| explain(error.into()))?;
            }
        }
        self.program::<Iter>(FINDER)?.load("task", &Btf::from_sys_fs()?).map_err(|error| explain(error.into()))?;
        Ok(WaitTable(self.programs.take_map("WAITS").context("no map WAITS")?.try_into()?))
    }

    pub fn start_switches(&mut self) -> Result<()> {
        for (name, tracepoint) in PROGRAMS {
            self.program::<RawTracePoint>(name)?.attach(tracepoint).map_err(|error| explain(error.into()))?;
        }
        Ok(())
    }

    /// While paused, waits end but none begins.
    pub fn pause_switches(&mut self, is_paused: bool) -> Result<()> {
        self.set("PAUSED", is_paused.into())
    }

    /// Has the kernel send a record for each blocked thread that the recorder is to walk.
    pub fn find_blocked(&mut self) -> Result<()> {
        let finder = self.program::<Iter>(FINDER)?;
        let link = finder.attach()?;
        finder.take_link(link)?.into_file()?.read_to_end(&mut Vec::new())?;
        Ok(())
    }
}
