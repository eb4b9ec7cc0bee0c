//! Reads `/proc`. Any of these can fail at any time, because a process can end.
//!
//! The `procfs` crate is not used, because it parses `maps` and `status` as UTF-8. One library or thread with
//! another kind of name would then hide all of a target's mappings.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::time::{ClockId, clock_gettime};

use crate::ids::{Pid, Tid};

/// A mapping, as the kernel reports it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub device: (u32, u32),
    pub inode: u64,
    pub path: PathBuf,
}

pub fn path_of(pid: Pid) -> PathBuf {
    format!("/proc/{pid}").into()
}

/// Fails unless `/proc` numbers processes as we do.
pub fn check_namespace() -> Result<()> {
    let own = fs::read_link("/proc/self").ok();
    ensure!(
        own == Some(Pid::own().to_string().into()),
        "/proc is missing or belongs to another PID namespace; mount this namespace's own, as `unshare --mount-proc` does"
    );
    Ok(())
}

fn numbers_in(folder: impl AsRef<Path>) -> impl Iterator<Item = u32> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

pub fn processes() -> impl Iterator<Item = Pid> {
    numbers_in("/proc").map(Pid)
}

pub fn threads(pid: Pid) -> impl Iterator<Item = Tid> {
    numbers_in(path_of(pid).join("task")).map(Tid)
}

/// The text of `/proc/PID/stat`.
pub struct Stat(Vec<u8>);

impl Stat {
    /// That of the process or thread with this folder.
    pub fn at(folder: &Path) -> Option<Self> {
        fs::read(folder.join("stat")).ok().map(Self)
    }

    /// One of those after the name, by its number in proc(5).
    fn field<T: FromStr>(&self, number: usize) -> Option<T> {
        let after_name = self.0.rsplit(|&byte| byte == b')').next()?;
        str::from_utf8(after_name).ok()?.split_whitespace().nth(number - 3)?.parse().ok()
    }

    pub fn name(&self) -> &[u8] {
        let (open, close) =
            (self.0.iter().position(|&byte| byte == b'('), self.0.iter().rposition(|&byte| byte == b')'));
        open.zip(close).and_then(|(open, close)| self.0.get(open + 1..close)).unwrap_or_default()
    }

    pub fn state(&self) -> char {
        self.field(3).unwrap_or('X')
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state(), 'Z' | 'X')
    }

    /// Whether it has not called exec since it was forked.
    pub fn is_bare_fork(&self) -> bool {
        const PF_FORKNOEXEC: u64 = 0x40;
        self.field(9).is_some_and(|flags: u64| flags & PF_FORKNOEXEC != 0)
    }

    /// The CPU time of the descendants that it has waited for.
    pub fn reaped_time(&self) -> Duration {
        CLOCK_TICK * [16, 17].into_iter().filter_map(|number| self.field::<u32>(number)).sum::<u32>()
    }

    /// The start and the end of its program's code, and the top of its main stack. An exec changes them.
    pub fn layout(&self) -> [u64; 3] {
        [26, 27, 28].map(|number| self.field(number).unwrap_or(0))
    }
}

pub fn parent(pid: Pid) -> Option<Pid> {
    Stat::at(&path_of(pid))?.field(4).map(Pid)
}

/// All processes below `roots` with their parents, each after its parent. Nothing at or below one that `is_left_out`.
pub fn descendants(roots: &[Pid], is_left_out: impl Fn(Pid) -> bool) -> Vec<(Pid, Pid)> {
    let mut others =
        Vec::from_iter(processes().filter(|pid| !roots.contains(pid)).filter_map(|pid| Some((pid, parent(pid)?))));
    let (mut found, mut parents) = (Vec::new(), roots.to_vec());
    while let Some(next) = parents.pop() {
        for child in others.extract_if(.., |(_, parent)| *parent == next).filter(|child| !is_left_out(child.0)) {
            parents.push(child.0);
            found.push(child);
        }
    }
    found
}

/// The id that the latest new process or thread was given.
pub fn last_id() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().nth(4)?.parse().ok()
}

/// A number from `/proc/sys/kernel`.
pub fn kernel_setting<T: FromStr>(name: &str) -> Option<T> {
    fs::read_to_string(Path::new("/proc/sys/kernel").join(name)).ok()?.trim().parse().ok()
}

/// The unit of times in `/proc/PID/stat`: `USER_HZ` is 100 on x86-64 and on arm64.
pub const CLOCK_TICK: Duration = Duration::from_millis(10);

pub fn start_time(pid: Pid) -> Option<SystemTime> {
    let after_boot = CLOCK_TICK.mul_f64(Stat::at(&path_of(pid))?.field(22)?);
    let uptime = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?);
    SystemTime::now().checked_sub(uptime.saturating_sub(after_boot))
}

pub fn name(pid: Pid) -> Vec<u8> {
    let mut name = fs::read(path_of(pid).join("comm")).unwrap_or_default();
    name.pop();
    name
}

/// The process's rank in a distributed job, from the variable that its launcher set. Nothing else of its environment
/// is kept. Fails once it has ended.
pub fn rank(pid: Pid) -> io::Result<Option<u32>> {
    /// An inner launcher's comes first: torchrun may itself be one of Slurm's tasks.
    const VARIABLES: [&str; 6] =
        ["RANK=", "OMPI_COMM_WORLD_RANK=", "PMIX_RANK=", "PMI_RANK=", "MV2_COMM_WORLD_RANK=", "SLURM_PROCID="];
    let environment = fs::read(path_of(pid).join("environ"))?;
    let value =
        |start: &str| environment.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(start.as_bytes()));
    Ok(VARIABLES.into_iter().find_map(|start| str::from_utf8(value(start)?).ok()?.parse().ok()))
}

pub fn cpu_time_ns(pid: Pid) -> Option<u64> {
    let time = clock_gettime(ClockId::pid_cpu_clock_id(pid.into()).ok()?).ok()?;
    Some(Duration::from(time).as_nanos() as u64)
}

/// The most frames that the kernel gives of its own stack.
pub fn max_kernel_stack() -> Option<usize> {
    kernel_setting("perf_event_max_stack")
}

/// The text of `/proc/PID/status`.
pub struct Status(pub String);

impl Status {
    pub fn of(pid: Pid) -> io::Result<Self> {
        Self::at(&path_of(pid))
    }

    /// That of the process or thread with this folder.
    pub fn at(folder: &Path) -> io::Result<Self> {
        Ok(Self(String::from_utf8_lossy(&fs::read(folder.join("status"))?).into_owned()))
    }

    pub fn capabilities(&self, set: &str) -> Option<u64> {
        u64::from_str_radix(self.field(set)?, 16).ok()
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
    }

    /// The last of a field's numbers: the innermost namespace's id, or the file system's user.
    pub fn last_number(&self, name: &str) -> Option<u32> {
        self.field(name)?.split_whitespace().last()?.parse().ok()
    }
}

/// The executable mappings, and a thread through which the process's files can be reached: once
/// the main thread has exited, its own entries in `/proc` are empty.
pub fn executable_regions(pid: Pid) -> io::Result<(Tid, Vec<Region>)> {
    let mut tid = pid.main_thread();
    let mut maps = fs::read(path_of(pid).join("maps"))?;
    if maps.is_empty() {
        let alive = threads(pid)
            .find_map(|tid| Some((tid, fs::read(format!("/proc/{tid}/maps")).ok().filter(|maps| !maps.is_empty())?)));
        (tid, maps) = alive.unwrap_or((tid, maps));
    }
    Ok((tid, maps.split(|&byte| byte == b'\n').filter_map(parse_region).collect()))
}

/// The private mappings of files that are not executable, in order.
pub fn private_data_regions(tid: Tid) -> Vec<Region> {
    let maps = fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
    let is_data = |permissions: &str| permissions.starts_with('r') && permissions.ends_with("-p");
    let regions = maps.split(|&byte| byte == b'\n').filter_map(|line| parse_region_if(line, is_data));
    regions.filter(|region| region.inode != 0).collect()
}

/// An entry of the vector that the kernel gave the program at its exec.
pub fn auxiliary_value(tid: Tid, wanted: u64) -> Option<u64> {
    let vector = fs::read(format!("/proc/{tid}/auxv")).ok()?;
    let mut pairs = vector.as_chunks::<8>().0.as_chunks::<2>().0.iter().map(|pair| pair.map(u64::from_ne_bytes));
    pairs.find(|&[key, _]| key == wanted).map(|[_, value]| value)
}

/// The file that the process runs, as an empty region, and the runtime address of its entry point.
pub fn program(tid: Tid) -> Option<(Region, u64)> {
    let entry = auxiliary_value(tid, nix::libc::AT_ENTRY)?;
    let link = format!("/proc/{tid}/exe");
    let (path, file) = (fs::read_link(&link).ok()?, fs::metadata(&link).ok()?);
    let device = (rustix::fs::major(file.dev()), rustix::fs::minor(file.dev()));
    Some((Region { start: 0, end: 0, offset: 0, device, inode: file.ino(), path }, entry))
}

fn parse_region(line: &[u8]) -> Option<Region> {
    parse_region_if(line, |permissions| permissions.contains('x'))
}

fn parse_region_if(line: &[u8], is_wanted: impl Fn(&str) -> bool) -> Option<Region> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    text().filter(|permissions| is_wanted(permissions))?;
    let (offset, (major, minor), inode) = (hex(text()?)?, text()?.split_once(':')?, text()?.parse().ok()?);
    let path = OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into();
    Some(Region {
        start: hex(start)?,
        end: hex(end)?,
        offset,
        device: (hex(major)? as u32, hex(minor)? as u32),
        inode,
        path,
    })
}

/// Reads a running process's memory without stopping it, and gives the number of bytes read.
pub fn read_memory(tid: Tid, address: u64, into: &mut [u8]) -> usize {
    read_pieces(tid, &[RemoteIoVec { base: address as usize, len: into.len() }], into)
}

/// The same for several ranges, in order and in one system call. It ends at the first that is unreadable.
pub fn read_ranges(tid: Tid, ranges: &[Range<u64>], into: &mut [u8]) -> usize {
    let piece = |range: &Range<u64>| RemoteIoVec { base: range.start as usize, len: range.clone().count() };
    read_pieces(tid, &Vec::from_iter(ranges.iter().map(piece)), into)
}

fn read_pieces(tid: Tid, pieces: &[RemoteIoVec], into: &mut [u8]) -> usize {
    process_vm_readv(Pid(tid.0).into(), &mut [IoSliceMut::new(into)], pieces).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_executable_lines_become_regions() {
        let region = Region {
            start: 0x1000,
            end: 0x3000,
            offset: 0x2000,
            device: (0xfe, 1),
            inode: 77,
            path: "/my app/a (deleted)".into(),
        };
        assert_eq!(parse_region(b"1000-3000 r-xp 00002000 fe:01 77     /my app/a (deleted)"), Some(region));
        assert_eq!(parse_region(b"1000-3000 rwxp 00000000 00:00 0 ").map(|region| region.path), Some(PathBuf::new()));
        assert_eq!(parse_region(b"1000-3000 rw-p 00000000 00:00 0 "), None);
    }
}
