//! One process's generated code: its modules, and the files that name it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sampler_symbolize::binary::{Contents, Generated, JitLog, MapWriter, Root, SharedJitSources};
use sampler_symbolize::symbols::perf_map;
use sampler_system::ids::Pid;

use super::Modules;
use crate::access::{TargetAccess, is_worth_holding};
use crate::address_space::{ModuleId, Space};
use crate::runtime::JitRuntime;

#[derive(Default)]
pub struct GeneratedCode {
    runtime: Option<&'static JitRuntime>,
    pub(super) sources: SharedJitSources,
    /// One for anonymous memory, and one for each file that is not ELF.
    modules: FxHashMap<PathBuf, ModuleId>,
    /// Whether its mappings still have its parent's modules. Most children call exec before that matters.
    is_inherited: bool,
    checked_ns: u64,
    /// When its files last named new code, or the end of time if they may be behind.
    pub unchanged_since_ns: u64,
}

impl GeneratedCode {
    pub(super) fn fork(&self, time_ns: u64) -> Self {
        Self { runtime: self.runtime, sources: self.sources.fork(time_ns), is_inherited: true, ..Self::default() }
    }

    pub(super) fn modules(&self) -> impl Iterator<Item = ModuleId> {
        self.modules.values().copied()
    }

    pub fn runtime(&self) -> &'static JitRuntime {
        self.runtime.unwrap_or(&JitRuntime::UNKNOWN)
    }

    /// Recognizes a runtime by a file that the process maps. One whose frames need special care is never replaced.
    pub(super) fn note_file(&mut self, path: &Path) {
        if let Some(runtime) = JitRuntime::of_file(path).filter(|_| self.runtime().frames.is_none()) {
            self.runtime = Some(runtime);
            self.sources.lock().how_to_name = Some(runtime.how_to_name);
        }
    }

    /// The module for `path`, which is a file's or [`sampler_symbolize::binary::Module::GENERATED`].
    pub(super) fn module(&mut self, path: &Path, root: Option<&Arc<Root>>, modules: &mut Modules) -> ModuleId {
        let generated = || Generated::new(path.is_absolute(), self.sources.clone());
        *self.modules.entry(path.to_owned()).or_insert_with(|| modules.add_generated(path, root.cloned(), generated()))
    }

    /// Gives a child modules of its own, since it may put other code at its parent's addresses.
    pub(super) fn take_over(&mut self, space: &mut Space, modules: &mut Modules) {
        if !std::mem::take(&mut self.is_inherited) {
            return;
        }
        for id in space.modules_mut() {
            let parents = modules[*id].module.clone();
            if let Contents::Generated(generated) = &parents.contents {
                *id = *self.modules.entry(parents.path.clone()).or_insert_with(|| {
                    let own = generated.inherited_by(self.sources.clone());
                    modules.add_generated(&parents.path, parents.root.clone(), own)
                });
            }
        }
    }

    /// Notes, while the process lives, what it takes to name the code that it ran at `time_ns`.
    pub(super) fn check_files(&mut self, access: &dyn TargetAccess, pid: Pid, root: Option<&Root>, time_ns: u64) {
        /// Most runtimes never write a map.
        const SEARCH_EVERY_NS: u64 = 50_000_000;
        if time_ns < self.checked_ns {
            return;
        }
        let (now_ns, sources) = (access.now_ns(), &mut *self.sources.lock());
        if sources.map.is_none() && now_ns / SEARCH_EVERY_NS != self.checked_ns / SEARCH_EVERY_NS {
            // A server may give up root after it has started.
            sources.identity = map_writer(access, pid).or(sources.identity);
            sources.map = root.zip(sources.identity).and_then(|(root, identity)| {
                let file = perf_map::open(root, identity).ok().filter(is_worth_holding)?;
                Some(JitLog::new(file, perf_map::path(identity.pid)))
            });
        }
        sources.map.iter_mut().chain(&mut sources.dumps).for_each(|log| log.check(now_ns));
        let map_ns = sources.map.as_ref().map_or(0, JitLog::last_write_ns);
        self.unchanged_since_ns = if sources.dumps.is_empty() { map_ns } else { u64::MAX };
        self.checked_ns = now_ns;
    }
}

fn map_writer(access: &dyn TargetAccess, pid: Pid) -> Option<MapWriter> {
    let (status, started) = (access.status(pid.main_thread())?, access.start_time(pid)?);
    Some(MapWriter { pid: status.last_number("NStgid")?, user: status.last_number("Uid")?, started })
}
