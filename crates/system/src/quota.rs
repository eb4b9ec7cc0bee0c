//! How often a cgroup has used up its CPU quota.

use std::fs;
use std::path::{Path, PathBuf};

use crate::ids::Pid;
use crate::procfs;

/// For each cgroup with a quota that the process is in or below: its file of statistics, how many periods have
/// passed, and in how many of them it was throttled.
pub fn throttling(pid: Pid) -> Vec<(PathBuf, [u64; 2])> {
    let cgroups = fs::read(procfs::path_of(pid).join("cgroup")).unwrap_or_default();
    let cgroups = String::from_utf8_lossy(&cgroups);
    let Some((mount, path)) = cgroups.lines().find_map(cpu_hierarchy) else { return Vec::new() };
    // In a container the mount's root is the container's own cgroup, whatever the path says.
    let files = Path::new(path).ancestors().map(|cgroup| Path::new(mount).join(cgroup).join("cpu.stat"));
    files.filter_map(|file| Some((file.clone(), periods(&fs::read_to_string(file).ok()?)?))).collect()
}

/// The mount and the path below it. The line of cgroup v2 comes last, so v1's controller is found first.
fn cpu_hierarchy(line: &str) -> Option<(&'static str, &str)> {
    let (controllers, path) = line.split_once(':')?.1.split_once(":/").filter(|(_, path)| !path.starts_with(".."))?;
    match controllers {
        "" => Some(("/sys/fs/cgroup", path)),
        _ => controllers.split(',').any(|name| name == "cpu").then_some(("/sys/fs/cgroup/cpu", path)),
    }
}

fn periods(statistics: &str) -> Option<[u64; 2]> {
    let field = |name| statistics.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
    Some([field("nr_periods ")?, field("nr_throttled ")?])
}
