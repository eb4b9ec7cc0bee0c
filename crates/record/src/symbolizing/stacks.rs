//! Turns counted stacks into a profile's functions, locations and stacks.

use rustc_hash::FxHashMap;
use sampler_profile::health::{Health, Shortfall};
use sampler_profile::intern::Interner;
use sampler_profile::{Function, Language, Location, Profile, Stack};
use sampler_symbolize::FileAddress;
use sampler_system::procfs::max_kernel_stack;
use sampler_walker::MAX_KERNEL_FRAMES;

use super::calls::Calls;
use super::locations::{Home, KERNEL, locate, with_compiled_frames_placed};
use super::snapshot::Snapshot;
use super::symbolizer::Symbolizer;
use crate::aggregation::{RawFrame, RawStack};
use crate::health::Truncation;
use crate::runtime::python;

/// Also counts the whole and the truncated ones in `health`.
pub fn symbolize_stacks(snapshot: &Snapshot, symbolizer: &Symbolizer, health: &mut Health) -> Profile {
    let Snapshot { stacks: raw, modules, .. } = snapshot;
    let mut functions = Interner::default();
    let (mut locations, gaps): (Vec<_>, Vec<_>) =
        raw.raw_frames.iter().map(|raw_frame| locate(raw_frame, snapshot, symbolizer, &mut functions)).unzip();

    let resumed = interrupted_kernel_frames(snapshot, symbolizer, &mut functions, &mut locations);

    let mut samples_of = vec![0; raw.stacks.len()];
    let taken = raw.counts.iter().filter(|((kind, ..), _)| !kind.is_derived());
    taken.for_each(|(&(_, _, stack), count)| samples_of[stack as usize] += count.samples);
    let is_greenlet_root: Vec<_> = locations
        .iter()
        .map(|location| {
            location.lines.iter().any(|line| python::is_greenlet_root(&functions[line.function as usize].name))
        })
        .collect();
    let (mut truncations, mut unnamed) = (FxHashMap::default(), FxHashMap::default());
    let module_name = |home: Home, otherwise: &str| home.map_or(otherwise.to_owned(), |id| modules[&id].module.name());
    let kernel_limit = max_kernel_stack().unwrap_or(usize::MAX).clamp(1, MAX_KERNEL_FRAMES);
    let (mut stacks, mut calls) = (Vec::new(), Calls::new(raw.raw_frames.iter(), symbolizer));
    for (RawStack { raw_frames, native_truncation, python_truncation, is_wait, .. }, samples) in
        raw.stacks.iter().zip(samples_of)
    {
        let kernel_name = |&raw_frame: &u32| {
            let function = &functions[locations[raw_frame as usize].lines.first()?.function as usize];
            (function.language == Language::Kernel).then_some(function.name.as_str())
        };
        let is_kernel_cut = raw_frames
            .get(kernel_limit - 1)
            .is_some_and(|&raw_frame| matches!(raw.raw_frames[raw_frame as usize], RawFrame::Kernel(_)));
        let raw_frames =
            &raw_frames[if *is_wait { scheduler_frames(raw_frames.iter().map_while(kernel_name)) } else { 0 }..];
        let raw_frames = with_compiled_frames_placed(raw_frames, snapshot, symbolizer);
        let greenlet_root = raw_frames.iter().position(|&raw_frame| is_greenlet_root[raw_frame as usize]);
        let raw_frames = &raw_frames[..greenlet_root.map_or(raw_frames.len(), |index| index + 1)];
        let native_truncation = native_truncation.filter(|_| greenlet_root.is_none());
        let native_truncation = native_truncation.or(is_kernel_cut.then_some((Truncation::KernelTooDeep, None)));
        if let Some((reason, module)) = native_truncation.or(*python_truncation) {
            *truncations.entry((reason.explain(), module_name(module, "[unknown]"))).or_default() += samples;
            health.truncated += samples;
        } else {
            health.complete += samples;
        }
        let gaps: Interner<_> = raw_frames.iter().filter_map(|&raw_frame| gaps[raw_frame as usize]).collect();
        gaps.into_iter().for_each(|(reason, home)| {
            *unnamed.entry((reason.explain(), module_name(home, KERNEL))).or_default() += samples
        });
        let location_at = |index: usize| {
            let pair = index.checked_sub(1).map(|callee| [raw_frames[callee], raw_frames[index]]);
            pair.and_then(|pair| resumed.get(&pair)).copied().unwrap_or(raw_frames[index])
        };
        let mut from_root: Vec<_> = (0..raw_frames.len()).rev().map(location_at).collect();
        calls.correct(&mut from_root, &mut locations, &mut functions);
        stacks.push(Stack {
            locations: from_root,
            native_truncated: native_truncation.is_some(),
            python_truncated: python_truncation.is_some(),
        });
    }
    let (taken, accounted) = (health.taken, health.complete + health.truncated + health.lost);
    if taken != accounted {
        health
            .warnings
            .push(format!("{taken} samples were taken, but {accounted} are accounted for; please report this"));
    }
    (health.truncations, health.unnamed) = (shortfalls(truncations), shortfalls(unnamed));

    Profile { functions: functions.into_iter().collect(), locations, stacks, ..Profile::default() }
}

/// The kernel frame above an interrupt's entry is where it resumes, and no return address. At a function's
/// first instruction, the byte before belongs to another. Gives such frames a location of their own, by
/// the raw frames of the entry and of the frame.
fn interrupted_kernel_frames(
    snapshot: &Snapshot,
    symbolizer: &Symbolizer,
    functions: &mut Interner<Function>,
    locations: &mut Vec<Location>,
) -> FxHashMap<[u32; 2], u32> {
    let raw = &snapshot.stacks;
    let is_entry = |location: &Location| {
        let function = location.lines.first().map(|line| &functions[line.function as usize]);
        function.is_some_and(|function| function.language == Language::Kernel && is_interrupt_entry(&function.name))
    };
    let is_entry: Vec<_> = locations.iter().map(is_entry).collect();
    let mut resumed = FxHashMap::default();
    for &[entry, frame] in raw.stacks.iter().flat_map(|stack| stack.raw_frames.array_windows()) {
        if let (true, RawFrame::Kernel(address)) = (is_entry[entry as usize], raw.raw_frames[frame as usize]) {
            resumed.entry([entry, frame]).or_insert_with(|| {
                locations.push(
                    locate(&RawFrame::Kernel(FileAddress(address.0.wrapping_add(1))), snapshot, symbolizer, functions)
                        .0,
                );
                locations.len() as u32 - 1
            });
        }
    }
    resumed
}

fn is_interrupt_entry(name: &str) -> bool {
    name.starts_with("asm_") || matches!(name, "el1h_64_irq" | "el1h_64_sync" | "el1_irq" | "el1_sync")
}

/// How many of a wait's kernel frames, leaf first, are the tracing's and the scheduler's own.
/// Without them, the leaf says what kind of wait it was.
fn scheduler_frames<'a>(symbolizer: impl Iterator<Item = &'a str>) -> usize {
    let found = symbolizer.enumerate().filter(|(_, name)| matches!(*name, "__schedule" | "schedule" | "schedule_tail"));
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
