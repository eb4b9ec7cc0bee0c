//! Access to processes of which only records are left. Their files are found by path, and their memory is gone.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use sampler_symbolize::binary::{Elf, Root};
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs::Region;

use super::{Live, TargetAccess, without_deleted_mark};

pub struct Recorded {
    root: Arc<Root>,
    /// Time passes only as the records are read.
    pub clock: Arc<AtomicU64>,
    /// Finds the file of a mapping. By default that is whatever its path leads to.
    pub open: Box<Opener>,
    /// Whether the records were made under the kernel that runs here.
    pub has_our_vdso: bool,
}

type Opener = dyn Fn(&Root, &Region) -> io::Result<File>;

impl Recorded {
    pub fn below(root: Root) -> Self {
        let open = Box::new(|root: &Root, region: &Region| root.open(without_deleted_mark(&region.path)));
        Self { root: root.into(), clock: Arc::default(), open, has_our_vdso: false }
    }

    pub fn set_time(&self, time_ns: u64) {
        self.clock.store(time_ns, Ordering::Relaxed);
    }
}

impl TargetAccess for Recorded {
    fn now_ns(&self) -> u64 {
        self.clock.load(Ordering::Relaxed)
    }

    fn root(&self, _: Tid) -> Option<Arc<Root>> {
        Some(self.root.clone())
    }

    fn open_mapped(&self, _: Tid, _: Option<&Root>, region: &Region) -> io::Result<File> {
        (self.open)(&self.root, region)
    }

    /// Every mapping comes as a record.
    fn executable_regions(&self, pid: Pid) -> io::Result<(Tid, Vec<Region>)> {
        Ok((pid.main_thread(), Vec::new()))
    }

    fn exists(&self, _: Pid) -> bool {
        true
    }

    fn vdso(&self) -> Result<Elf> {
        ensure!(self.has_our_vdso, "it is another kernel's");
        Live::default().vdso()
    }

    fn has_python_frames(&self) -> bool {
        false
    }
}
