//! Attaches the programs that probe an allocator, each to one file in one process.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::num::NonZeroU32;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::HashMap;
use aya::programs::UProbe;
use aya::programs::uprobe::UProbeScope;
use sampler_ebpf::allocations::BlockKey;
use sampler_symbolize::allocator::Probe;
use sampler_system::ids::Pid;

use super::Build;
use super::loader::{Kernel, explain};
use super::multi_uprobe::{self, MultiUprobes};

/// A descriptor. Its probes are removed when it is closed, which takes a while.
pub type Link = Box<dyn Send>;

/// The programs for a kernel on which several uprobes can share a link.
pub(super) struct SharingLinks {
    object: MultiUprobes,
    loaded: BTreeMap<Probe, OwnedFd>,
}

impl SharingLinks {
    pub(super) fn if_possible(build: Build, programs: &Ebpf) -> Option<Self> {
        let object = (build == Build::Full).then(|| MultiUprobes::new(build.object(), programs).ok())??;
        let first = object.load(program_of(Probe::Free)).ok()?;
        multi_uprobe::are_usable(first.as_fd()).then(|| Self { object, loaded: [(Probe::Free, first)].into() })
    }
}

fn program_of(probe: Probe) -> &'static str {
    match probe {
        Probe::Free => "enter_free",
        Probe::Munmap => "enter_munmap",
        Probe::Return => "after_return",
        Probe::LeaveNew => "leave_new",
        Probe::Malloc => "enter_malloc",
        Probe::New => "enter_new",
        Probe::Calloc => "enter_calloc",
        Probe::Realloc => "enter_realloc",
        Probe::Reallocarray => "enter_reallocarray",
        Probe::Memalign => "enter_memalign",
        Probe::PosixMemalign => "enter_posix_memalign",
        Probe::Mmap => "enter_mmap",
        Probe::Mremap => "enter_mremap",
    }
}

impl Kernel {
    pub fn probes_share_links(&self) -> bool {
        self.sharing_links.is_some()
    }

    /// Loads its program, unless that has been done.
    pub fn load_probe(&mut self, probe: Probe) -> Result<()> {
        if let Some(SharingLinks { object, loaded }) = &mut self.sharing_links {
            if let Entry::Vacant(entry) = loaded.entry(probe) {
                entry.insert(object.load(program_of(probe)).map_err(explain)?);
            }
            return Ok(());
        }
        let program = self.program::<UProbe>(program_of(probe))?;
        if program.fd().is_err() {
            program.load().map_err(|error| explain(error.into()))?;
        }
        Ok(())
    }

    pub fn attach_probe(&mut self, probe: Probe, file: &File, offsets: &[u64], pid: Pid) -> Result<Vec<Link>> {
        self.load_probe(probe)?;
        // The file's own name may be in another mount namespace, or gone.
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        if let Some(SharingLinks { loaded, .. }) = &self.sharing_links {
            let link = multi_uprobe::attach(loaded[&probe].as_fd(), &path, offsets, pid, probe == Probe::Return)?;
            return Ok(vec![Box::new(link)]);
        }
        let program = self.program::<UProbe>(program_of(probe))?;
        let scope = UProbeScope::OneProcess(NonZeroU32::new(pid.0).context("no pid")?);
        let attach = |&offset: &u64| {
            let id = program.attach(offset, &path, scope)?;
            Ok(Box::new(program.take_link(id)?) as Link)
        };
        offsets.iter().map(attach).collect()
    }

    /// Makes room in the table of blocks, for one whose process or program is gone.
    pub fn forget_block(&mut self, key: BlockKey, id: u64) {
        let table = self.programs.map_mut("BLOCKS").map(HashMap::<_, BlockKey, u64>::try_from);
        // The process's next program may already have a block at that address.
        if let Some(Ok(mut table)) = table
            && table.get(&key, 0).is_ok_and(|known| known == id)
        {
            let _ = table.remove(&key);
        }
    }
}
