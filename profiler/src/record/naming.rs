//! Turns counted stacks into a profile: each distinct address is resolved once, on all cores.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

use rustc_hash::FxHashMap;

use super::kernel::Kernel;
use super::stacks::{Place, RawStack, Stacks};
use super::target::{ModuleId, Modules};
use crate::binary::Contents;
use crate::ids::FileAddress;
use crate::intern::Interner;
use crate::profile::health::{Health, Nameless, Shortfall};
use crate::profile::{Function, Language, Line, Location, Profile, Stack};
use crate::python;
use crate::symbols::{self, Resolved, Search, SourceFrame};

const KERNEL: &str = "[kernel]";
/// Reading DWARF recurses as deep as its entries nest.
const WORKER_STACK_BYTES: usize = 256 << 20;

/// A module, or `None` for the kernel.
type Owner = Option<ModuleId>;
type Names = BTreeMap<Owner, (Vec<FileAddress>, Vec<Resolved>)>;

/// Gives a profile's functions, locations and stacks, and counts the whole ones in `health`.
pub fn name_stacks(raw: &Stacks, modules: &Modules, kernel: Kernel, search: &Search, health: &mut Health) -> Profile {
    let names = resolve_all(raw, modules, kernel, search, &mut health.warnings);
    let mut functions = Interner::default();
    let (locations, gaps): (Vec<_>, Vec<_>) =
        raw.places.iter().map(|place| locate(place, raw, modules, &names, &mut functions)).unzip();

    let mut samples_of = vec![0; raw.stacks.len()];
    raw.counts.iter().for_each(|(&(_, _, stack), count)| samples_of[stack as usize] += count.samples);
    let is_greenlet_root: Vec<_> = locations
        .iter()
        .map(|location| {
            location.lines.iter().any(|line| python::is_greenlet_root(&functions[line.function as usize].name))
        })
        .collect();
    let (mut truncations, mut unnamed) = (FxHashMap::default(), FxHashMap::default());
    let module_name =
        |owner: Owner, otherwise: &str| owner.map_or(otherwise.to_owned(), |id| modules[id].module.name());
    let mut stacks = Vec::new();
    for (RawStack { places, native_truncation, python_truncation, is_wait }, samples) in
        raw.stacks.iter().zip(samples_of)
    {
        let kernel_name = |&place: &u32| {
            let function = &functions[locations[place as usize].lines.first()?.function as usize];
            (function.language == Language::Kernel).then_some(function.name.as_str())
        };
        let places = &places[if *is_wait { scheduler_frames(places.iter().map_while(kernel_name)) } else { 0 }..];
        let greenlet_root = places.iter().position(|&place| is_greenlet_root[place as usize]);
        let places = &places[..greenlet_root.map_or(places.len(), |index| index + 1)];
        let native_truncation = native_truncation.filter(|_| greenlet_root.is_none());
        if let Some((reason, module)) = native_truncation.or(*python_truncation) {
            *truncations.entry((reason.explain(), module_name(module, "[unknown]"))).or_default() += samples;
            health.truncated += samples;
        } else {
            health.complete += samples;
        }
        let gaps: Interner<_> = places.iter().filter_map(|&place| gaps[place as usize]).collect();
        gaps.into_iter().for_each(|(reason, owner)| {
            *unnamed.entry((reason.explain(), module_name(owner, KERNEL))).or_default() += samples
        });
        stacks.push(Stack {
            locations: places.iter().rev().copied().collect(),
            native_truncated: native_truncation.is_some(),
            python_truncated: python_truncation.is_some(),
        });
    }
    health.taken = health.complete + health.truncated + health.lost;
    (health.truncations, health.unnamed) = (shortfalls(truncations), shortfalls(unnamed));

    Profile { functions: functions.into_iter().collect(), locations, stacks, ..Profile::default() }
}

/// How many of a wait's kernel frames, leaf first, are the tracing's and the scheduler's own.
/// Without them, the leaf says what kind of wait it was.
fn scheduler_frames<'a>(names: impl Iterator<Item = &'a str>) -> usize {
    let found = names.enumerate().filter(|(_, name)| matches!(*name, "__schedule" | "schedule"));
    found.last().map_or(0, |(index, _)| index + 1)
}

fn shortfalls(counts: FxHashMap<((&str, &str), String), u64>) -> Vec<Shortfall> {
    let mut list: Vec<_> = counts
        .into_iter()
        .map(|(((reason, remedy), module), samples)| Shortfall {
            reason: reason.to_owned(),
            module,
            samples,
            remedy: remedy.to_owned(),
        })
        .collect();
    list.sort_by(|left, right| {
        (right.samples, &left.module, &left.reason).cmp(&(left.samples, &right.module, &right.reason))
    });
    list
}

fn resolve_all(
    raw: &Stacks,
    modules: &Modules,
    mut kernel: Kernel,
    search: &Search,
    warnings: &mut Vec<String>,
) -> Names {
    let mut names = Names::new();
    for place in &raw.places {
        match *place {
            Place::Native { module, address, .. } => names.entry(Some(module)).or_default().0.push(address),
            Place::Kernel(address) => names.entry(None).or_default().0.push(address),
            Place::Python { .. } => {}
        }
    }
    for (addresses, _) in names.values_mut() {
        addresses.sort_unstable();
        addresses.dedup();
    }
    if let Some((addresses, resolved)) = names.get_mut(&None) {
        let symbols = addresses.iter().map(|address| Ok(symbols::in_kernel(kernel.symbol_at(address.0)?.as_deref())));
        *resolved = symbols.collect::<anyhow::Result<_>>().unwrap_or_else(|error| {
            warnings.push(format!("the kernel would not name its functions ({error}); please report this"));
            vec![symbols::in_kernel(None); addresses.len()]
        });
    }
    drop(kernel);
    let mut jobs: Vec<_> = names.iter_mut().filter_map(|(owner, job)| Some((&modules[(*owner)?], job))).collect();
    // The last is taken first, and more addresses take longer.
    jobs.sort_by_key(|(_, (addresses, _))| addresses.len());
    let workers = thread::available_parallelism().map_or(1, usize::from).min(jobs.len()).min(8);
    let (jobs, found) = (Mutex::new(jobs), Mutex::new(Vec::new()));
    let work = || {
        while let Some((loaded, (addresses, resolved))) = jobs.lock().ok().and_then(|mut jobs| jobs.pop()) {
            let (module, mut warnings) = (&loaded.module, Vec::new());
            // A fault in a parser must cost one file's names, and not the profile.
            *resolved = catch_unwind(AssertUnwindSafe(|| symbols::resolve(module, addresses, search, &mut warnings)))
                .unwrap_or_else(|_| {
                    warnings.push(format!(
                        "{} is damaged, so its frames have no names; please report this",
                        module.path.display()
                    ));
                    symbols::unnamed(addresses)
                });
            if loaded.table.as_ref().is_some_and(|table| table.is_damaged) {
                warnings.push(format!(
                    "the unwind data in {} is damaged, so its code was analysed instead; reinstall or rebuild it",
                    module.path.display()
                ));
            }
            if let Some(Err(unsupported)) = &loaded.python {
                warnings.push(format!("{}: {unsupported}", module.path.display()));
            }
            found.lock().into_iter().for_each(|mut found| found.append(&mut warnings));
        }
    };
    thread::scope(|scope| {
        (0..workers).for_each(|_| drop(thread::Builder::new().stack_size(WORKER_STACK_BYTES).spawn_scoped(scope, work)))
    });
    // What is left, if no thread could be started.
    work();
    let mut found = found.into_inner().unwrap_or_default();
    found.sort();
    found.dedup();
    warnings.append(&mut found);
    names
}

/// A place's frames, and why it has no name if it has none.
fn locate(
    place: &Place,
    raw: &Stacks,
    modules: &Modules,
    names: &Names,
    functions: &mut Interner<Function>,
) -> (Location, Option<(Nameless, Owner)>) {
    let mut line = |function, number| Line { function: functions.insert_full(function).0 as u32, number };
    let (owner, address, is_return) = match *place {
        Place::Native { module, address, is_return } => (Some(module), address, is_return),
        Place::Kernel(address) => (None, address, false),
        Place::Python { function, line: number } => {
            let (name, file) = raw.python_functions[function as usize].clone();
            let function =
                Function { name, file, module: String::new(), language: Language::Python, is_plumbing: false };
            return (Location { address: 0, lines: vec![line(function, number)] }, None);
        }
    };
    let loaded = owner.map(|id| &modules[id]);
    let module = loaded.map_or(KERNEL.into(), |loaded| loaded.module.path.to_string_lossy());
    let in_interpreter = loaded.is_some_and(|loaded| loaded.runtime().is_some());
    let language = if owner.is_some() { Language::Native } else { Language::Kernel };
    let mut native = |SourceFrame { name, file, line: number }, is_plumbing| {
        line(Function { name, file, module: module.to_string(), language, is_plumbing }, number)
    };
    let (addresses, resolved) = &names[&owner];
    let (lines, gap) = match &resolved[addresses.partition_point(|&known| known < address)] {
        Resolved::Named(frames) => (
            frames
                .iter()
                .map(|frame| native(frame.clone(), in_interpreter && python::is_plumbing(&frame.name)))
                .collect(),
            None,
        ),
        Resolved::Unnamed(start) => {
            let name = loaded.map_or(KERNEL.to_owned(), |loaded| {
                format!("[{}+{:#x}]", loaded.module.name().trim_matches(['[', ']']), start.0)
            });
            let reason = match loaded.map(|loaded| &loaded.module.contents) {
                Some(Contents::Elf(_)) => Nameless::Stripped,
                Some(Contents::Generated(_)) => Nameless::NoJitMap,
                Some(Contents::Unreadable(_)) => Nameless::Unreadable,
                None => Nameless::KernelHidden,
            };
            // A stripped interpreter's plumbing cannot be told from its work, and there is more of it.
            (vec![native(SourceFrame { name, ..SourceFrame::default() }, in_interpreter)], Some((reason, owner)))
        }
    };
    (Location { address: if owner.is_some() { address.0.wrapping_add(is_return.into()) } else { 0 }, lines }, gap)
}
