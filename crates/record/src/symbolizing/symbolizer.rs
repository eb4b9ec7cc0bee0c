//! Resolves each distinct address once, on all cores, and remembers the result.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::thread;

use rustc_hash::FxHashMap;
use sampler_symbolize::FileAddress;
use sampler_symbolize::binary::{Contents, Module};
use sampler_symbolize::symbols::{self, Resolved, Search};
use sampler_system::privileges::lacks_ptrace;

use crate::address_space::ModuleId;
use crate::aggregation::{RawFrame, SightingId, Sightings, Stacks};
use crate::health::Unsymbolized;
use crate::processes::Loaded;
use crate::runtime::{JitRuntime, python};

/// Reading DWARF recurses as deep as its entries nest.
const WORKER_STACK_BYTES: usize = 256 << 20;

/// What the symbolizer needs of a module. It can go to another thread while the recording goes on.
pub struct SampledModule {
    pub module: Arc<Module>,
    pub is_interpreter: bool,
    /// Warnings about the module, which are given only if a sample lands in it.
    warnings: Vec<String>,
}

impl SampledModule {
    pub fn of(loaded: &Loaded) -> Self {
        let path = loaded.module.path.display();
        let damaged = loaded.table.as_ref().filter(|table| table.is_damaged).map(|_| {
            format!("the unwind data in {path} is damaged, so its code was analysed instead; reinstall or rebuild it")
        });
        let unsupported = loaded.python.as_ref().and_then(|python| python.as_ref().err());
        let warnings = damaged.into_iter().chain(unsupported.map(|reason| format!("{path}: {reason}"))).collect();
        Self { module: loaded.module.clone(), is_interpreter: loaded.runtime().is_some(), warnings }
    }

    /// Why one of its frames has no name, if it has none.
    pub fn why_unsymbolized(&self) -> Unsymbolized {
        match &self.module.contents {
            Contents::Elf(_) => Unsymbolized::Stripped,
            Contents::Generated(_) if self.module.root.is_none() && lacks_ptrace() => Unsymbolized::JitMapHidden,
            Contents::Generated(generated) => match &*generated.sources.lock() {
                sources if generated.is_file => {
                    Unsymbolized::NotElf(sources.how_to_name.unwrap_or(JitRuntime::UNKNOWN.how_to_name))
                }
                sources if sources.has_files() => Unsymbolized::NotInJitMap,
                sources => Unsymbolized::NoJitMap(sources.how_to_name.unwrap_or(JitRuntime::UNKNOWN.how_to_name)),
            },
            Contents::Unreadable(_) => Unsymbolized::Unreadable,
        }
    }
}

pub struct Symbolizer {
    search: Search,
    known: FxHashMap<ModuleId, Known>,
    /// The start of the window that was last named.
    window_ns: u64,
}

#[derive(Default)]
struct Known {
    addresses: FxHashMap<(FileAddress, SightingId), Resolved>,
    warnings: BTreeSet<String>,
}

impl Symbolizer {
    pub fn new(search: Search) -> Self {
        Self { search, known: FxHashMap::default(), window_ns: 0 }
    }

    /// For a raw frame that was given to [`Symbolizer::resolve`].
    pub(super) fn get(&self, module: ModuleId, address: FileAddress, sighting: SightingId) -> &Resolved {
        &self.known[&module].addresses[&(address, sighting)]
    }

    pub(super) fn warnings(&self) -> BTreeSet<String> {
        self.known.values().flat_map(|known| &known.warnings).cloned().collect()
    }

    /// A new window keeps only the names of its own `modules`. No snapshot keeps those of generated
    /// code, since its runtime may have said more by now.
    pub(super) fn enter_window(&mut self, started_ns: u64, modules: &FxHashMap<ModuleId, SampledModule>) {
        if std::mem::replace(&mut self.window_ns, started_ns) != started_ns {
            self.known.retain(|id, _| modules.contains_key(id));
        }
        self.known.retain(|id, _| !modules.get(id).is_some_and(|sampled| sampled.module.is_generated()));
    }

    pub(super) fn resolve(&mut self, stacks: &Stacks, modules: &FxHashMap<ModuleId, SampledModule>) {
        let mut wanted = BTreeMap::<ModuleId, Vec<_>>::new();
        for raw_frame in &stacks.raw_frames {
            if let RawFrame::Native { module, address, sighting, .. } = *raw_frame
                && !self.known.get(&module).is_some_and(|known| known.addresses.contains_key(&(address, sighting)))
            {
                wanted.entry(module).or_default().push((address, sighting));
            }
        }
        let mut jobs: Vec<_> = wanted.into_iter().collect();
        // The last is taken first, and more addresses take longer.
        jobs.sort_by_key(|(_, addresses)| addresses.len());
        let workers = thread::available_parallelism().map_or(1, usize::from).min(jobs.len()).min(8);
        let (jobs, found, search) = (Mutex::new(jobs), Mutex::new(&mut self.known), &self.search);
        let work = || {
            while let Some((id, mut addresses)) = jobs.lock().ok().and_then(|mut jobs| jobs.pop()) {
                addresses.sort_unstable();
                addresses.dedup();
                let (resolved, warnings) = resolve_in(&modules[&id], &addresses, &stacks.sightings, search);
                if let Ok(mut found) = found.lock() {
                    let known = found.entry(id).or_default();
                    known.addresses.extend(addresses.into_iter().zip(resolved));
                    known.warnings.extend(warnings);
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

fn resolve_in(
    sampled: &SampledModule,
    raw_frames: &[(FileAddress, SightingId)],
    sightings: &Sightings,
    search: &Search,
) -> (Vec<Resolved>, Vec<String>) {
    let (module, mut warnings) = (&sampled.module, sampled.warnings.clone());
    let addresses: Vec<_> = raw_frames.iter().map(|&(address, _)| address).collect();
    // A fault in a parser must cost one file's names, and not the profile.
    let resolved = catch_unwind(AssertUnwindSafe(|| match &module.contents {
        Contents::Generated(generated) => {
            let sightings: Vec<_> = raw_frames.iter().map(|&(address, id)| (address, sightings.get(id))).collect();
            symbols::resolve_generated(generated, module.root.as_deref(), &sightings, &mut warnings)
        }
        _ => {
            let mut resolved = symbols::resolve(module, &addresses, search, &mut warnings);
            if let Some(elf) = module.elf().filter(|_| sampled.is_interpreter) {
                python::name_collector(elf, &addresses, &mut resolved);
            }
            resolved
        }
    }));
    let resolved = resolved.unwrap_or_else(|_| {
        warnings.push(format!("{} is damaged, so its frames have no names; please report this", module.path.display()));
        symbols::unnamed(&addresses)
    });
    (resolved, warnings)
}
