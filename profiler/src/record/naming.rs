//! Turns counted stacks into a profile's functions, locations and stacks.

use rustc_hash::FxHashMap;

use super::names::Names;
use super::snapshot::Snapshot;
use super::stacks::{Place, RawStack};
use super::target::ModuleId;
use crate::binary::Contents;
use crate::intern::Interner;
use crate::profile::health::{Health, Nameless, Shortfall};
use crate::profile::{Function, Language, Line, Location, Profile, Stack};
use crate::python;
use crate::symbols::{Resolved, SourceFrame};

const KERNEL: &str = "[kernel]";

/// A module, or `None` for the kernel.
type Home = Option<ModuleId>;

/// Also counts the whole and the truncated ones in `health`.
pub fn name_stacks(snapshot: &Snapshot, names: &Names, health: &mut Health) -> Profile {
    let Snapshot { stacks: raw, modules, .. } = snapshot;
    let mut functions = Interner::default();
    let (locations, gaps): (Vec<_>, Vec<_>) =
        raw.places.iter().map(|place| locate(place, snapshot, names, &mut functions)).unzip();

    let mut samples_of = vec![0; raw.stacks.len()];
    raw.counts.iter().for_each(|(&(_, _, stack), count)| samples_of[stack as usize] += count.samples);
    let is_greenlet_root: Vec<_> = locations
        .iter()
        .map(|location| {
            location.lines.iter().any(|line| python::is_greenlet_root(&functions[line.function as usize].name))
        })
        .collect();
    let (mut truncations, mut unnamed) = (FxHashMap::default(), FxHashMap::default());
    let module_name = |home: Home, otherwise: &str| home.map_or(otherwise.to_owned(), |id| modules[&id].module.name());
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
        gaps.into_iter().for_each(|(reason, home)| {
            *unnamed.entry((reason.explain(), module_name(home, KERNEL))).or_default() += samples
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
        .filter(|&(_, samples)| samples > 0)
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

/// A place's frames, and why it has no name if it has none.
fn locate(
    place: &Place,
    snapshot: &Snapshot,
    names: &Names,
    functions: &mut Interner<Function>,
) -> (Location, Option<(Nameless, Home)>) {
    let mut line = |function, number| Line { function: functions.insert_full(function).0 as u32, number };
    let (home, address, is_return) = match *place {
        Place::Native { module, address, is_return } => (Some(module), address, is_return),
        Place::Kernel(address) => (None, address, false),
        Place::Python { function, line: number } => {
            let (name, file) = snapshot.stacks.python_functions[function as usize].clone();
            let function =
                Function { name, file, module: String::new(), language: Language::Python, is_plumbing: false };
            return (Location { address: 0, lines: vec![line(function, number)] }, None);
        }
    };
    let nameable = home.map(|id| &snapshot.modules[&id]);
    let module = nameable.map_or(KERNEL.into(), |nameable| nameable.module.path.to_string_lossy());
    let in_interpreter = nameable.is_some_and(|nameable| nameable.is_interpreter);
    let language = if home.is_some() { Language::Native } else { Language::Kernel };
    let mut native = |SourceFrame { name, file, line: number }, is_plumbing| {
        line(Function { name, file, module: module.to_string(), language, is_plumbing }, number)
    };
    let (lines, gap) = match home.map_or_else(|| &snapshot.kernel_names[&address], |module| names.get(module, address))
    {
        Resolved::Named(frames) => (
            frames
                .iter()
                .map(|frame| native(frame.clone(), in_interpreter && python::is_plumbing(&frame.name)))
                .collect(),
            None,
        ),
        Resolved::Unnamed(start) => {
            let name = nameable.map_or(KERNEL.to_owned(), |nameable| {
                format!("[{}+{:#x}]", nameable.module.name().trim_matches(['[', ']']), start.0)
            });
            let reason = match nameable.map(|nameable| &nameable.module.contents) {
                Some(Contents::Elf(_)) => Nameless::Stripped,
                Some(Contents::Generated(_)) => Nameless::NoJitMap,
                Some(Contents::Unreadable(_)) => Nameless::Unreadable,
                None => Nameless::KernelHidden,
            };
            // A stripped interpreter's plumbing cannot be told from its work, and there is more of it.
            (vec![native(SourceFrame { name, ..SourceFrame::default() }, in_interpreter)], Some((reason, home)))
        }
    };
    (Location { address: if home.is_some() { address.0.wrapping_add(is_return.into()) } else { 0 }, lines }, gap)
}
