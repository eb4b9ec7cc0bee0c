//! What is known of code that no ELF file describes: where it lies, and which files may name it.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use super::JitLog;

pub struct Generated {
    /// Whether it is mapped from a file in another format than ELF, such as a .NET assembly.
    pub is_file: bool,
    /// All such modules of a process share these.
    pub sources: SharedJitSources,
    regions: Mutex<Regions>,
}

/// By start: the end, and the address or file offset that stands for the region.
type Regions = BTreeMap<u64, (u64, u64)>;

/// The files in which one process names the code that it generates.
#[derive(Clone, Default)]
pub struct JitSources {
    /// How to have the process's runtime write such files, if the runtime is a known one.
    pub how_to_name: Option<&'static str>,
    pub identity: Option<MapWriter>,
    /// Its `perf-PID.map`, held from first sight because a container's `/tmp` ends with it.
    pub map: Option<JitLog>,
    /// Its `jit-PID.dump` files. Each JIT compiler in it may have one.
    pub dumps: Vec<JitLog>,
    /// The processes that it was forked from, nearest first, with the time of each fork.
    pub ancestors: Vec<(SharedJitSources, u64)>,
}

/// What tells a process's perf map from other files of that name.
#[derive(Clone, Copy)]
pub struct MapWriter {
    /// In its own PID namespace.
    pub pid: u32,
    pub user: u32,
    pub started: SystemTime,
}

/// The recorder adds to them while another thread names a snapshot.
#[derive(Clone, Default)]
pub struct SharedJitSources(Arc<Mutex<JitSources>>);

impl SharedJitSources {
    pub fn lock(&self) -> MutexGuard<'_, JitSources> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those of a child that is forked at this time.
    pub fn fork(&self, time_ns: u64) -> Self {
        const MOST_ANCESTORS: usize = 4;
        let parent = self.lock();
        let own = parent.identity.is_some() || parent.has_own_files();
        let ancestors = own.then(|| (self.clone(), time_ns)).into_iter().chain(parent.ancestors.iter().cloned());
        let ancestors = ancestors.take(MOST_ANCESTORS).collect();
        Self(Arc::new(Mutex::new(JitSources { how_to_name: parent.how_to_name, ancestors, ..JitSources::default() })))
    }
}

impl JitSources {
    fn has_own_files(&self) -> bool {
        self.map.is_some() || !self.dumps.is_empty()
    }

    pub fn has_files(&self) -> bool {
        self.has_own_files() || self.ancestors.iter().any(|(ancestor, _)| ancestor.lock().has_own_files())
    }

    pub fn add_dump(&mut self, file: File, path: &std::path::Path) {
        const MOST_DUMPS: usize = 8;
        if self.dumps.len() < MOST_DUMPS && !self.dumps.iter().any(|dump| dump.is_same_file(&file)) {
            self.dumps.push(JitLog::new(file, path.to_owned()));
        }
    }
}

impl Generated {
    pub fn new(is_file: bool, sources: SharedJitSources) -> Self {
        Self { is_file, sources, regions: Mutex::default() }
    }

    /// The same code in a child.
    pub fn inherited_by(&self, sources: SharedJitSources) -> Self {
        Self { is_file: self.is_file, sources, regions: Mutex::new(self.regions().clone()) }
    }

    fn regions(&self) -> MutexGuard<'_, Regions> {
        self.regions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Mappings that touch become one region, since a JIT may change protections page by page.
    pub fn add_region(&self, range: Range<u64>, label: u64) {
        const MOST_REGIONS: usize = 1 << 16;
        let mut regions = self.regions();
        let (mut start, mut end, mut label) = (range.start, range.end, label);
        let is_full = regions.len() >= MOST_REGIONS;
        let before = regions.range(..=start).next_back().filter(|(_, (old_end, _))| is_full || *old_end >= start);
        if let Some((&old_start, &(_, old_label))) = before {
            (start, label) = (old_start, old_label);
        }
        end = regions.extract_if(start..=end, |_, _| true).fold(end, |end, (_, (old_end, _))| end.max(old_end));
        regions.insert(start, (end, label));
    }

    /// What stands for the region that holds `address`.
    pub fn region_around(&self, address: u64) -> u64 {
        self.regions().range(..=address).next_back().map_or(address, |(_, &(_, label))| label)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mappings_that_touch_are_one_region() {
        let generated = Generated::new(false, SharedJitSources::default());
        for range in [20..30, 50..60, 10..20, 25..40, 12..14] {
            generated.add_region(range.clone(), range.start);
        }
        assert_eq!([10, 22, 39, 50, 59].map(|address| generated.region_around(address)), [10, 10, 10, 50, 50]);
    }
}
