//! Which container each process is in, from the path of its cgroup.

use std::fs;

use rustc_hash::FxHashMap;

use crate::ids::Pid;
use crate::profile::{Profile, Thread};
use crate::record::{Target, procfs};

const ID_DIGITS: usize = 64;
/// As `docker ps` and `crictl ps` show at least.
const SHOWN_DIGITS: usize = 12;

pub struct Containers {
    /// That of the whole target, for a process that ended before it could be asked.
    common: Option<String>,
    /// Those of the last window.
    by_pid: FxHashMap<u32, Option<String>>,
}

impl Containers {
    pub fn of(target: &Target) -> Self {
        let pids = match target {
            Target::Processes(pids) => pids.clone(),
            Target::Command(_) => vec![Pid::own()],
            Target::Cgroup(_) | Target::All => Vec::new(),
        };
        let by_pid: FxHashMap<_, _> = pids.into_iter().filter_map(|pid| Some((pid.0, of_process(pid)?))).collect();
        let common = match target {
            Target::Cgroup(path) => path.canonicalize().ok().and_then(|path| in_path(&path.to_string_lossy())),
            _ => by_pid.values().next().filter(|first| by_pid.values().all(|id| id == *first)).cloned().flatten(),
        };
        Self { common, by_pid }
    }

    pub(super) fn look_up(&mut self, window: &Profile) {
        let mut earlier = std::mem::take(&mut self.by_pid);
        for &Thread { pid, .. } in &window.threads {
            if !self.by_pid.contains_key(&pid)
                && let Some(id) = of_process(Pid(pid)).or_else(|| earlier.remove(&pid))
            {
                self.by_pid.insert(pid, id);
            }
        }
    }

    pub(super) fn of_thread(&self, thread: &Thread) -> Option<&str> {
        self.by_pid.get(&thread.pid).unwrap_or(&self.common).as_deref()
    }
}

/// `None` if it has ended.
fn of_process(pid: Pid) -> Option<Option<String>> {
    let cgroups = fs::read(procfs::path_of(pid).join("cgroup")).ok()?;
    Some(String::from_utf8_lossy(&cgroups).lines().find_map(in_path))
}

/// Docker, containerd, CRI-O and Podman all put the id in a folder's name. The outermost counts,
/// since a container may name those below its own as it likes. `conmon` runs beside a container.
fn in_path(path: &str) -> Option<String> {
    let mut words =
        path.split('/').filter(|name| !name.contains("conmon")).flat_map(|name| name.split(['-', '.', ':']));
    let id = words.find(|word| word.len() == ID_DIGITS && word.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
    Some(id[..SHOWN_DIGITS].to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_found_in_each_runtimes_path() {
        let found = |path: &str| in_path(&path.replace("ID", &"0123456789abcdef".repeat(4)));
        for path in [
            "0::/system.slice/docker-ID.scope",
            "4:cpu:/docker/ID",
            "0::/kubepods.slice/kubepods-pod1f_2e.slice/cri-containerd-ID.scope",
            "0::/system.slice/containerd.service/kubepods-pod1f.slice:cri-containerd:ID",
            "0::/machine.slice/libpod-ID.scope/container",
        ] {
            assert_eq!(found(path).as_deref(), Some("0123456789ab"), "{path}");
        }
        for path in ["0::/", "0::/system.slice/ssh.service", "0::/machine.slice/libpod-conmon-ID.scope", "0::/IDf"] {
            assert_eq!(found(path), None, "{path}");
        }
    }
}
