//! Resolves each distinct address once, on all cores, and remembers the result.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::thread;

use rustc_hash::FxHashMap;

use super::stacks::Place;
use super::target::{Loaded, ModuleId};
use crate::binary::Module;
use crate::ids::FileAddress;
use crate::symbols::{self, Resolved, Search};

/// Reading DWARF recurses as deep as its entries nest.
const WORKER_STACK_BYTES: usize = 256 << 20;

/// What naming needs of a module. It can go to another thread while the recording goes on.
pub struct Nameable {
    pub module: Arc<Module>,
    pub is_interpreter: bool,
    /// For when a sample lands in it.
    warnings: Vec<String>,
}

impl Nameable {
    pub fn of(loaded: &Loaded) -> Self {
        let path = loaded.module.path.display();
        let damaged = loaded.table.as_ref().filter(|table| table.is_damaged).map(|_| {
            format!("the unwind data in {path} is damaged, so its code was analysed instead; reinstall or rebuild it")
        });
        let unsupported = loaded.python.as_ref().and_then(|python| python.as_ref().err());
        let warnings = damaged.into_iter().chain(unsupported.map(|reason| format!("{path}: {reason}"))).collect();
        Self { module: loaded.module.clone(), is_interpreter: loaded.runtime().is_some(), warnings }
    }
}

pub struct Names {
    search: Search,
    known: FxHashMap<(ModuleId, FileAddress), Resolved>,
    /// Those that a sample has landed in.
    pub modules: BTreeSet<ModuleId>,
    pub warnings: BTreeSet<String>,
}

impl Names {
    pub fn new(search: Search) -> Self {
        Self { search, known: FxHashMap::default(), modules: BTreeSet::new(), warnings: BTreeSet::new() }
    }

    /// For a place that was given to [`Names::resolve`].
    pub fn get(&self, module: ModuleId, address: FileAddress) -> &Resolved {
        &self.known[&(module, address)]
    }

    pub fn resolve<'a>(&mut self, places: impl Iterator<Item = &'a Place>, modules: &[Nameable]) {
        let mut wanted = BTreeMap::<ModuleId, Vec<FileAddress>>::new();
        for place in places {
            if let Place::Native { module, address, .. } = *place
                && !self.known.contains_key(&(module, address))
            {
                wanted.entry(module).or_default().push(address);
            }
        }
        self.modules.extend(wanted.keys());
        let mut jobs: Vec<_> = wanted.into_iter().collect();
        // The last is taken first, and more addresses take longer.
        jobs.sort_by_key(|(_, addresses)| addresses.len());
        let workers = thread::available_parallelism().map_or(1, usize::from).min(jobs.len()).min(8);
        let (jobs, found, search) = (Mutex::new(jobs), Mutex::new((&mut self.known, &mut self.warnings)), &self.search);
        let work = || {
            while let Some((id, mut addresses)) = jobs.lock().ok().and_then(|mut jobs| jobs.pop()) {
                addresses.sort_unstable();
                addresses.dedup();
                let (resolved, warnings) = resolve_in(&modules[id.0 as usize], &addresses, search);
                if let Ok(mut found) = found.lock() {
                    found.0.extend(addresses.into_iter().map(|address| (id, address)).zip(resolved));
                    found.1.extend(warnings);
                }
            }
        };
        thread::scope(|scope| {
            (0..workers)
                .for_each(|_| drop(thread::Builder::new().stack_size(WORKER_STACK_BYTES).spawn_scoped(scope, work)))
        });
        // What is left, if no thread could be started.
        work();
    }
}

fn resolve_in(nameable: &Nameable, addresses: &[FileAddress], search: &Search) -> (Vec<Resolved>, Vec<String>) {
    let (module, mut warnings) = (&nameable.module, nameable.warnings.clone());
    // A fault in a parser must cost one file's names, and not the profile.
    let resolved = catch_unwind(AssertUnwindSafe(|| symbols::resolve(module, addresses, search, &mut warnings)));
    let resolved = resolved.unwrap_or_else(|_| {
        warnings.push(format!("{} is damaged, so its frames have no names; please report this", module.path.display()));
        symbols::unnamed(addresses)
    });
    (resolved, warnings)
}
