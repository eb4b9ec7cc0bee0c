//! Translates between a caller's process ids and the agent's.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use sampler_profile::Profile;
use sampler_sources::process_of;
use sampler_system::ids::Pid;
use sampler_system::procfs::{self, Status};

/// The inode of one of a process's namespaces, such as `pid` or `user`.
pub(super) fn namespace_of(pid: Pid, kind: &str) -> io::Result<u64> {
    Ok(fs::metadata(procfs::path_of(pid).join("ns").join(kind))?.ino())
}

fn own_pid_namespace() -> Result<u64> {
    namespace_of(Pid::own(), "pid").context("cannot read /proc; mount it")
}

/// The process that is number `id` in its own PID namespace, which is `namespace`.
pub fn translate(namespace: u64, id: u32) -> Result<Pid> {
    if namespace == own_pid_namespace()? {
        return process_of(id);
    }
    let is_it = |&pid: &Pid| {
        namespace_of(pid, "pid").is_ok_and(|found| found == namespace)
            && Status::of(pid).is_ok_and(|status| status.last_number("NStgid") == Some(id))
    };
    procfs::processes().find(is_it).with_context(|| {
        format!("no such process: pid {id} in PID namespace {namespace}; find the right one with `pgrep -a NAME`")
    })
}

/// The ids by which a caller in a container knows its threads.
pub(super) struct InnerIds {
    /// How many namespaces the caller's lies below ours.
    depth: usize,
    known: FxHashMap<u32, u32>,
}

impl InnerIds {
    /// `None` if the caller's ids are ours.
    pub fn of(caller: Pid) -> Option<Self> {
        let depth = Status::of(caller).ok()?.field("NSpid")?.split_whitespace().count() - 1;
        (depth > 0).then(|| Self { depth, known: FxHashMap::default() })
    }

    fn inner(&mut self, id: u32) -> Option<u32> {
        const MOST: usize = 1 << 16;
        if let Some(&known) = self.known.get(&id) {
            return Some(known);
        }
        let inner = Status::of(Pid(id)).ok()?.field("NSpid")?.split_whitespace().nth(self.depth)?.parse().ok()?;
        if self.known.len() >= MOST {
            self.known.clear();
        }
        Some(*self.known.entry(id).or_insert(inner))
    }

    /// Notes the threads of these processes and their children, while they live.
    pub fn learn(&mut self, roots: &[Pid]) {
        let mut processes = roots.to_vec();
        while let Some(pid) = processes.pop() {
            for tid in procfs::threads(pid) {
                self.inner(tid.0);
                let children = fs::read_to_string(format!("/proc/{pid}/task/{tid}/children")).unwrap_or_default();
                processes.extend(children.split_whitespace().filter_map(|child| child.parse().ok().map(Pid)));
            }
        }
    }

    /// A thread that was never seen alive gets no id.
    pub fn rename(&mut self, profile: &mut Profile) {
        for thread in &mut profile.threads {
            (thread.pid, thread.tid) = (self.inner(thread.pid).unwrap_or(0), self.inner(thread.tid).unwrap_or(0));
        }
    }
}
