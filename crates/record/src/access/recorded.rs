//! Access to processes of which only records are left. Their files are found by path, and their memory is gone.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::sync::Arc;

use sampler_symbolize::binary::Root;
use sampler_system::ids::{Pid, Tid};
use sampler_system::procfs::Region;

use super::{TargetAccess, without_deleted_mark};

pub struct Recorded {
    root: Arc<Root>,
    now_ns: Cell<u64>,
}

impl Recorded {
    pub fn below(root: Root) -> Self {
        Self { root: root.into(), now_ns: Cell::new(0) }
    }

    /// Time passes only as the records are read.
    pub fn set_time(&self, time_ns: u64) {
        self.now_ns.set(time_ns);
    }
}

impl TargetAccess for Recorded {
    fn now_ns(&self) -> u64 {
        self.now_ns.get()
    }

    fn root(&self, _: Tid) -> Option<Arc<Root>> {
        Some(self.root.clone())
    }

    fn open_mapped(&self, _: Tid, _: Option<&Root>, region: &Region) -> io::Result<File> {
        self.root.open(without_deleted_mark(&region.path))
    }

    /// Every mapping comes as a record.
    fn executable_regions(&self, pid: Pid) -> io::Result<(Tid, Vec<Region>)> {
        Ok((pid.main_thread(), Vec::new()))
    }

    fn exists(&self, _: Pid) -> bool {
        true
    }
}
