//! The kernel's list of targets.

use std::os::fd::AsFd;

use anyhow::Result;
use aya::maps::{HashMap, IterableMap, Map, MapData};
use bytemuck::{Zeroable, cast};
use sampler_ebpf::tables::Process;
use sampler_system::ids::Pid;
use sampler_walker::mix;

type ProcessBytes = [u8; size_of::<Process>()];

pub struct Followed(HashMap<MapData, u32, ProcessBytes>);

/// The reason for which a process is a target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Listed,
    Descendant,
    /// Its children become targets at their first exec.
    Launcher,
}

impl Followed {
    pub(super) fn new(map: Map) -> Result<Self> {
        Ok(Self(map.try_into()?))
    }

    /// A second descriptor of the same map.
    pub fn share(&self) -> Result<Self> {
        Self::new(Map::HashMap(MapData::from_fd(self.0.map().fd().as_fd().try_clone_to_owned()?)?))
    }

    /// Makes a process a target, unless it is one. False if there is no room.
    pub fn add(&mut self, pid: Pid, standing: Standing) -> bool {
        const IF_ABSENT: u64 = 1;
        let process = Process {
            salt: mix(0, pid.0.into()),
            dormant: (standing == Standing::Launcher).into(),
            is_listed: (standing == Standing::Listed).into(),
            ..Process::zeroed()
        };
        self.0.insert(pid.0, cast::<_, ProcessBytes>(process), IF_ABSENT).is_ok() || self.contains(pid)
    }

    pub fn contains(&self, pid: Pid) -> bool {
        self.0.get(&pid.0, 0).is_ok()
    }

    pub fn remove(&mut self, pid: Pid) {
        let _ = self.0.remove(&pid.0);
    }
}
