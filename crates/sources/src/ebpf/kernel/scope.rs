//! Which processes are targets.

use std::fs::File;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::{Zeroable, cast};
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, fstatfs};
use sampler_ebpf::config::{Guard, scope};
use sampler_record::access::Owner;

use super::btf::Btf;
use crate::{RecordOptions, Target};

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
    pub fn of(options: &RecordOptions) -> Result<Self> {
        let limits = Limits { owner: options.owner.clone(), leaves_out_clients: options.leaves_out_clients };
        Ok(match &options.target {
            Target::Processes(_) | Target::Command(_) if options.with_descendants => Self::Descendants(limits),
            Target::Processes(_) | Target::Command(_) => Self::Listed(limits),
            _ if options.owner.is_some() => {
                bail!("--all and --cgroup are for root; use sudo, or give --pid N or `-- COMMAND`")
            }
            Target::All => Self::All,
            Target::Cgroup(path) => {
                let not_a_cgroup = || {
                    format!(
                        "{} is not a cgroup; give a folder below the cgroup2 mount, usually /sys/fs/cgroup",
                        path.display()
                    )
                };
                ensure!(path.is_dir(), not_a_cgroup());
                let folder = File::open(path).with_context(not_a_cgroup)?;
                ensure!(fstatfs(&folder)?.filesystem_type() == CGROUP2_SUPER_MAGIC, not_a_cgroup());
                Self::Cgroup(folder)
            }
        })
    }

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
