//! What to record, and how.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, fstatfs};

use super::Owner;
use super::kernel::{Limits, Scope};
use crate::events::Plan;
use crate::ids::Pid;
use crate::profile::Run;

pub enum Target {
    Processes(Vec<Pid>),
    /// Whatever this launcher starts before [`super::Recorder::command_started`].
    Command(Pid),
    Cgroup(PathBuf),
    All,
}

pub struct Settings {
    pub target: Target,
    pub with_descendants: bool,
    /// Only what this user may trace is recorded. The target must be processes or a command.
    pub owner: Option<Owner>,
    /// Descendants that are not followed, with all below them.
    pub left_out: Vec<Pid>,
    /// Whether the same goes for descendants that run our own programs.
    pub leaves_out_clients: bool,
    pub per_task: bool,
    pub plan: Plan,
    pub max_depth: u32,
    pub keeps_timeline: bool,
    /// The facts to store, but for the times.
    pub run: Run,
}

impl Settings {
    pub(super) fn scope(&self) -> Result<Scope> {
        let limits = Limits { owner: self.owner.clone(), leaves_out_clients: self.leaves_out_clients };
        Ok(match &self.target {
            Target::Processes(_) | Target::Command(_) if self.with_descendants => Scope::Descendants(limits),
            Target::Processes(_) | Target::Command(_) => Scope::Listed(limits),
            _ if self.owner.is_some() => {
                bail!("--all and --cgroup are for root; use sudo, or give --pid N or `-- COMMAND`")
            }
            Target::All => Scope::All,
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
                Scope::Cgroup(folder)
            }
        })
    }
}
