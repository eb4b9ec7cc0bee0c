//! Access to running processes, through `/proc` and without stopping them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use sampler_symbolize::binary::{Elf, Module, Root};
use sampler_system::ids::{Pid, Tid};
use sampler_system::pods::{self, PodContainer};
use sampler_system::procfs::{self, Region, Status};
use sampler_system::{clock, container, quota};

use super::opening::{Roots, open_mapped};
use super::{Owner, TargetAccess};

/// By default there is no owner, and every target may be read.
#[derive(Default)]
pub struct Live {
    roots: RefCell<Roots>,
    guard: Option<Guard>,
    is_native_only: bool,
}

struct Guard {
    owner: Owner,
    is_still_a_target: Box<dyn Fn(Pid) -> bool>,
}

impl Live {
    /// For a source that cannot walk Python's frames.
    pub fn native_only() -> Self {
        Self { is_native_only: true, ..Self::default() }
    }

    /// Allows only what `owner` may trace. The source must drop a process for good when an exec gives it privilege.
    pub fn for_owner(owner: Owner, is_still_a_target: impl Fn(Pid) -> bool + 'static) -> Self {
        Self { guard: Some(Guard { owner, is_still_a_target: Box::new(is_still_a_target) }), ..Self::default() }
    }
}

impl TargetAccess for Live {
    fn now_ns(&self) -> u64 {
        clock::now_ns()
    }

    fn root(&self, tid: Tid) -> Option<Arc<Root>> {
        self.roots.borrow_mut().of(tid)
    }

    fn open_mapped(&self, tid: Tid, root: Option<&Root>, region: &Region) -> io::Result<File> {
        open_mapped(tid, root, region)
    }

    fn executable_regions(&self, pid: Pid) -> io::Result<(Tid, Vec<Region>)> {
        procfs::executable_regions(pid)
    }

    fn exists(&self, pid: Pid) -> bool {
        procfs::path_of(pid).exists()
    }

    /// Every 64-bit process has the same vDSO, so ours stands for the targets'.
    fn vdso(&self) -> Result<Elf> {
        let (tid, regions) = procfs::executable_regions(Pid::own())?;
        let region = regions.into_iter().find(|region| region.path.as_os_str() == Module::VDSO);
        let region = region.context("this process has none")?;
        let mut bytes = vec![0; (region.end - region.start) as usize];
        procfs::read_memory(tid, region.start, &mut bytes);
        Elf::from_bytes(bytes)
    }

    fn has_python_frames(&self) -> bool {
        !self.is_native_only
    }

    fn read_memory(&self, tid: Tid, address: u64, into: &mut [u8]) -> usize {
        procfs::read_memory(tid, address, into)
    }

    fn read_ranges(&self, tid: Tid, ranges: &[Range<u64>], into: &mut [u8]) -> usize {
        procfs::read_ranges(tid, ranges, into)
    }

    /// The order matters. A process that had gained privilege at the time of the read either still
    /// has it, or has since passed the end of that exec, where the source dropped it.
    fn still_allows(&self, pid: Pid, tid: Tid) -> bool {
        let allows = |guard: &Guard| guard.owner.judge_thread(pid, tid).is_ok() && (guard.is_still_a_target)(pid);
        self.guard.as_ref().is_none_or(allows)
    }

    fn data_regions(&self, tid: Tid) -> Vec<Region> {
        procfs::private_data_regions(tid)
    }

    fn program(&self, tid: Tid) -> Option<(Region, u64)> {
        procfs::program(tid)
    }

    fn name(&self, pid: Pid) -> Vec<u8> {
        procfs::name(pid)
    }

    fn threads(&self, pid: Pid) -> Vec<Tid> {
        procfs::threads(pid).collect()
    }

    fn cpu_time_ns(&self, pid: Pid) -> Option<u64> {
        procfs::cpu_time_ns(pid)
    }

    fn status(&self, tid: Tid) -> Option<Status> {
        Status::of(Pid(tid.0)).ok()
    }

    fn start_time(&self, pid: Pid) -> Option<SystemTime> {
        procfs::start_time(pid)
    }

    fn working_folder(&self, pid: Pid) -> Option<PathBuf> {
        fs::read_link(procfs::path_of(pid).join("cwd")).ok()
    }

    fn container(&self, pid: Pid) -> io::Result<Option<String>> {
        container::of_process(pid)
    }

    fn pod_containers(&self) -> HashMap<String, PodContainer> {
        pods::on_this_node()
    }

    fn rank(&self, pid: Pid) -> io::Result<Option<u32>> {
        let rank = procfs::rank(pid)?;
        Ok(rank.filter(|_| self.still_allows(pid, pid.main_thread())))
    }

    fn throttling(&self, pid: Pid) -> Vec<(PathBuf, [u64; 2])> {
        quota::throttling(pid)
    }

    fn free_unused(&self) {
        self.roots.borrow_mut().free_unused();
    }
}
