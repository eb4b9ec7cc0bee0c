//! How the recorder reaches a target's files and memory: those of a live process, or what a record of one names.

mod live;
mod opening;
mod owner;
mod recorded;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use bytemuck::Pod;
use sampler_symbolize::binary::{Elf, Root};
use sampler_system::ids::{Pid, Tid};
use sampler_system::pods::PodContainer;
use sampler_system::procfs::{Region, Status};
use sampler_walker::memory::Memory;

pub use self::live::Live;
pub use self::opening::{is_worth_holding, without_deleted_mark};
pub use self::owner::{Owner, Refusal};
pub use self::recorded::Recorded;

/// A process can end at any time, so any answer may be missing. The defaults are the answers for one that has ended.
pub trait TargetAccess {
    /// The present, on the samples' clock.
    fn now_ns(&self) -> u64;

    /// The root directory below which the thread's files are.
    fn root(&self, tid: Tid) -> Option<Arc<Root>>;

    /// Opens the file that is behind a mapping.
    fn open_mapped(&self, tid: Tid, root: Option<&Root>, region: &Region) -> io::Result<File>;

    /// The executable mappings, and a thread through which the process can be reached.
    fn executable_regions(&self, pid: Pid) -> io::Result<(Tid, Vec<Region>)>;

    /// Whether more records of the process may come.
    fn exists(&self, pid: Pid) -> bool;

    fn vdso(&self) -> Result<Elf>;

    /// If not, an interpreter is a program like any other.
    fn has_python_frames(&self) -> bool {
        true
    }

    /// Gives the number of bytes read. What comes of them must pass [`TargetAccess::still_allows`] afterwards.
    fn read_memory(&self, _tid: Tid, _address: u64, _into: &mut [u8]) -> usize {
        0
    }

    /// The same for several ranges, in order and as quickly as can be. It ends at the first that is unreadable.
    fn read_ranges(&self, _tid: Tid, _ranges: &[Range<u64>], _into: &mut [u8]) -> usize {
        0
    }

    /// Whether the user for whom the recording is made may see what has just been read from the thread.
    fn still_allows(&self, _pid: Pid, _tid: Tid) -> bool {
        true
    }

    /// The private mappings of files that are not executable, in order.
    fn data_regions(&self, _tid: Tid) -> Vec<Region> {
        Vec::new()
    }

    /// The file that the process runs, as an empty region, and the runtime address of its entry point.
    fn program(&self, _tid: Tid) -> Option<(Region, u64)> {
        None
    }

    fn name(&self, _pid: Pid) -> Vec<u8> {
        Vec::new()
    }

    fn threads(&self, _pid: Pid) -> Vec<Tid> {
        Vec::new()
    }

    fn cpu_time_ns(&self, _pid: Pid) -> Option<u64> {
        None
    }

    fn status(&self, _tid: Tid) -> Option<Status> {
        None
    }

    fn start_time(&self, _pid: Pid) -> Option<SystemTime> {
        None
    }

    fn working_folder(&self, _pid: Pid) -> Option<PathBuf> {
        None
    }

    /// The id of the process's container, if it is in one.
    fn container(&self, _pid: Pid) -> io::Result<Option<String>> {
        Err(ErrorKind::NotFound.into())
    }

    /// By the ids that [`TargetAccess::container`] gives.
    fn pod_containers(&self) -> HashMap<String, PodContainer> {
        HashMap::new()
    }

    /// Its rank in a distributed job, if it has one.
    fn rank(&self, _pid: Pid) -> io::Result<Option<u32>> {
        Err(ErrorKind::NotFound.into())
    }

    /// See [`sampler_system::quota::throttling`].
    fn throttling(&self, _pid: Pid) -> Vec<(PathBuf, [u64; 2])> {
        Vec::new()
    }

    /// Closes the roots that nothing else holds.
    fn free_unused(&self) {}
}

/// A thread's memory as it is now.
#[derive(Clone, Copy)]
pub struct ThreadMemory<'a>(pub &'a dyn TargetAccess, pub Tid);

impl ThreadMemory<'_> {
    /// Gives the number of bytes read.
    pub fn fill(self, address: u64, into: &mut [u8]) -> usize {
        self.0.read_memory(self.1, address, into)
    }
}

impl Memory for ThreadMemory<'_> {
    fn read<T: Pod>(&mut self, address: u64, into: &mut T, length: usize) -> bool {
        bytemuck::bytes_of_mut(into).get_mut(..length).is_some_and(|into| self.fill(address, into) == length)
    }
}
