//! Finds the processes that are targets at the start. The kernel adds later ones by itself.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashSet;

use super::kernel::Kernel;
use super::procfs::{self, Status};
use super::target::Processes;
use crate::ids::Pid;

/// The process that `id` names, which may be one of its threads.
pub fn process_of(id: u32) -> Result<Pid> {
    procfs::check_namespace()?;
    match Status::of(Pid(id)).ok().and_then(|status| status.last_number("Tgid")) {
        Some(pid) => Ok(Pid(pid)),
        None => bail!("no such process: pid {id}; find the right one with `pgrep -a NAME`"),
    }
}

fn follow(pid: Pid, kernel: &mut Kernel, processes: &mut Processes) -> Result<()> {
    ensure!(
        kernel.follow(pid, false),
        "more than {} processes to follow; pick fewer with --pid or --cgroup",
        sampler_ebpf::tables::MAX_PROCESSES
    );
    match processes.adopt(pid) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            bail!("cannot read the mappings of pid {pid}; run it with sudo, or grant CAP_SYS_PTRACE")
        }
        _ => Ok(()),
    }
}

pub(super) fn follow_trees(
    roots: &[Pid],
    with_descendants: bool,
    kernel: &mut Kernel,
    processes: &mut Processes,
) -> Result<()> {
    let mut followed = FxHashSet::default();
    let mut new = roots.to_vec();
    // A child that was forked before its parent was followed shows up in the next round.
    for _ in 0..64 {
        for &pid in &new {
            follow(pid, kernel, processes)?;
        }
        followed.extend(new.drain(..));
        let others =
            procfs::processes().filter(|pid| with_descendants && !followed.contains(pid) && *pid != Pid::own());
        let mut others: Vec<_> = others.filter_map(|pid| Some((pid, procfs::parent(pid)?))).collect();
        while let children @ [_, ..] =
            &others.extract_if(.., |(_, parent)| followed.contains(parent)).map(|(pid, _)| pid).collect::<Vec<_>>()[..]
        {
            followed.extend(children);
            new.extend(children);
        }
        // The kernel has those that were forked by a process which it already followed.
        if new.iter().all(|&pid| kernel.is_following(pid)) {
            break;
        }
    }
    Ok(())
}

pub(super) fn follow_cgroup(folder: &Path, kernel: &mut Kernel, processes: &mut Processes) -> Result<()> {
    let members = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
    // A process that this PID namespace cannot see is listed as 0.
    members
        .lines()
        .filter_map(|line| line.parse().ok())
        .filter(|&pid| pid != 0)
        .try_for_each(|pid| follow(Pid(pid), kernel, processes))?;
    let mut children = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    children.try_for_each(|child| follow_cgroup(&child.path(), kernel, processes))
}

pub(super) fn follow_all(kernel: &mut Kernel, processes: &mut Processes) -> Result<()> {
    procfs::processes().try_for_each(|pid| follow(pid, kernel, processes))
}
