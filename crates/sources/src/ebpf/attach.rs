//! Finds the processes that are targets at the start. The kernel adds later ones by itself.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashSet;
use rustix::io::Errno;
use sampler_record::access::Refusal;
use sampler_record::processes::Processes;
use sampler_system::ids::Pid;
use sampler_system::pidfd::Pidfd;
use sampler_system::procfs;

use super::kernel::{Followed, Standing};
use crate::{RecordOptions, Target, is_client};

/// Gives the number of descendants that the owner may not trace.
pub(super) fn follow_target(
    options: &RecordOptions,
    followed: &mut Followed,
    processes: &mut Processes,
) -> Result<u64> {
    let mut attach = Attach { options, followed, processes, refused: 0 };
    match &options.target {
        Target::Processes(pids) => attach.follow_trees(pids)?,
        Target::Command(launcher) => attach.insist_on(*launcher, Standing::Launcher)?,
        Target::Cgroup(folder) => attach.follow_cgroup(folder)?,
        Target::All => procfs::processes().try_for_each(|pid| attach.follow(pid, Standing::Listed))?,
    }
    Ok(attach.refused)
}

struct Attach<'a> {
    options: &'a RecordOptions,
    followed: &'a mut Followed,
    processes: &'a mut Processes,
    refused: u64,
}

impl Attach<'_> {
    fn follow(&mut self, pid: Pid, standing: Standing) -> Result<()> {
        ensure!(
            self.followed.add(pid, standing),
            "more than {} processes to follow; pick fewer with --pid or --cgroup",
            sampler_ebpf::tables::MAX_PROCESSES
        );
        if standing == Standing::Launcher {
            self.processes.expect_command(pid);
        } else if self.processes.adopt(pid).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
            bail!("cannot read the mappings of pid {pid}; run it with sudo, or grant CAP_SYS_PTRACE");
        }
        Ok(())
    }

    /// A pid is not reused while its process lives. So if the process that was opened first still
    /// lives at the end, it is the one that was judged and followed.
    fn follow_if_allowed(&mut self, pid: Pid, standing: Standing) -> Result<Result<(), Refusal>> {
        let Some(owner) = &self.options.owner else { return self.follow(pid, standing).map(Ok) };
        let pidfd = match Pidfd::open(pid) {
            Err(Errno::SRCH | Errno::INVAL | Errno::NOENT) => return Ok(Err(Refusal::Ended)),
            pidfd => pidfd.with_context(|| format!("cannot open pid {pid}"))?,
        };
        if let Err(refusal) = owner.judge(pid) {
            return Ok(Err(refusal));
        }
        self.follow(pid, standing)?;
        if !pidfd.has_ended() {
            return Ok(Ok(()));
        }
        self.followed.remove(pid);
        self.processes.retire(pid);
        Ok(Err(Refusal::Ended))
    }

    fn insist_on(&mut self, pid: Pid, standing: Standing) -> Result<()> {
        self.follow_if_allowed(pid, standing)?.map_err(|refusal| refusal.explain(pid))
    }

    /// Says whether it is now followed.
    fn follow_descendant(&mut self, pid: Pid) -> Result<bool> {
        if pid == Pid::own() || self.options.left_out.contains(&pid) {
            return Ok(false);
        }
        if self.options.leaves_out_clients && is_client(pid) {
            return Ok(false);
        }
        let verdict = self.follow_if_allowed(pid, Standing::Descendant)?;
        self.refused += u64::from(verdict.is_err_and(|refusal| refusal != Refusal::Ended));
        Ok(verdict.is_ok())
    }

    fn follow_trees(&mut self, roots: &[Pid]) -> Result<()> {
        roots.iter().try_for_each(|&pid| self.insist_on(pid, Standing::Listed))?;
        let mut parents: FxHashSet<_> = roots.iter().copied().collect();
        let mut seen = parents.clone();
        // A child that was forked before its parent was followed shows up in the next round.
        for _ in 0..if self.options.with_descendants { 64 } else { 0 } {
            let others = procfs::processes().filter(|pid| !seen.contains(pid));
            let mut others: Vec<_> = others.filter_map(|pid| Some((pid, procfs::parent(pid)?))).collect();
            let mut found_some = false;
            while let children @ [_, ..] =
                &others.extract_if(.., |(_, parent)| parents.contains(parent)).collect::<Vec<_>>()[..]
            {
                for &(pid, _) in children {
                    seen.insert(pid);
                    // The kernel has those that were forked by a process which it already followed.
                    if !self.followed.contains(pid) && self.follow_descendant(pid)? {
                        found_some = parents.insert(pid);
                    }
                }
            }
            if !found_some {
                break;
            }
        }
        Ok(())
    }

    fn follow_cgroup(&mut self, folder: &Path) -> Result<()> {
        let members = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
        // A process that this PID namespace cannot see is listed as 0.
        members
            .lines()
            .filter_map(|line| line.parse().ok())
            .filter(|&pid| pid != 0)
            .try_for_each(|pid| self.follow(Pid(pid), Standing::Listed))?;
        let mut children = fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        children.try_for_each(|child| self.follow_cgroup(&child.path()))
    }
}
