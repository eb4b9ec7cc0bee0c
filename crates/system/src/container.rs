//! Which container each process is in, from the path of its cgroup.

use std::fs;

use crate::ids::Pid;
use crate::procfs;

const ID_DIGITS: usize = 64;
/// As `docker ps` and `crictl ps` show at least.
pub(crate) const SHOWN_DIGITS: usize = 12;

/// The start of the id of the process's container, or `None` if it is in no container. Fails once it has ended.
pub fn of_process(pid: Pid) -> std::io::Result<Option<String>> {
    let cgroups = fs::read(procfs::path_of(pid).join("cgroup"))?;
    Ok(String::from_utf8_lossy(&cgroups).lines().find_map(in_path))
}

/// Docker, containerd, CRI-O and Podman all put the id in a folder's name. The outermost counts,
/// since a container may name those below its own as it likes. `conmon` runs beside a container.
pub fn in_path(path: &str) -> Option<String> {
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
