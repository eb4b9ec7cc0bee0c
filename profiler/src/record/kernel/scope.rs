//! Which processes are targets.

use std::fs::File;

use anyhow::Result;
use bytemuck::{Zeroable, cast};
use sampler_ebpf::config::{Guard, scope};

use super::btf::Btf;
use crate::record::Owner;

pub enum Scope {
    Listed(Limits),
    Descendants(Limits),
    Cgroup(File),
    All,
}

/// What makes the kernel drop a target.
#[derive(Default)]
pub struct Limits {
    pub owner: Option<Owner>,
    pub leaves_out_clients: bool,
}

impl Scope {
    pub(super) fn number(&self) -> u32 {
        match self {
            Self::Listed(_) => scope::LISTED,
            Self::Descendants(_) => scope::DESCENDANTS,
            Self::Cgroup(_) => scope::CGROUP,
            Self::All => scope::ALL,
        }
    }

    pub(super) fn guard(&self, btf: &Btf<'_>) -> Result<Guard> {
        let mut guard = Guard::zeroed();
        let (Self::Listed(limits) | Self::Descendants(limits)) = self else { return Ok(guard) };
        if let Some(owner) = &limits.owner {
            guard = Guard {
                has_owner: 1,
                user: owner.user,
                group: owner.group,
                capabilities: cast(owner.capabilities),
                user_namespace: owner.user_namespace.try_into()?,
                owner_offsets: btf.owner_offsets()?,
                ..guard
            };
        }
        if limits.leaves_out_clients {
            (guard.leaves_out_clients, guard.program_offsets) = (1, btf.program_offsets()?);
        }
        Ok(guard)
    }
}
