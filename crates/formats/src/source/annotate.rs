//! A native function's costly instructions, among their source lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use sampler_profile::totals::percent;
use sampler_profile::view::View;
use sampler_profile::{Language, Mapping, Profile};
use sampler_symbolize::FileAddress;
use sampler_symbolize::listing::{Instruction, Listing};
use sampler_system::files::Caller;

use super::files::{below_roots, shortened, text};
use crate::table::describe;
use crate::text::printable;

/// The instructions shown on each side of a costly one.
const CONTEXT: usize = 5;
/// An instruction is costly if it has one part in so many of its function's total.
const COSTLY_PARTS: u64 = 200;
const MOST_FUNCTIONS: usize = 20;

/// What ran inside a frame when it was sampled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Inside {
    Nothing,
    Kernel,
    Call,
}

/// By where a frame was, its value.
type Costs = BTreeMap<(u64, Inside), u64>;

pub(crate) fn write(view: &View<'_>, pattern: &Regex, out: &mut dyn Write) -> io::Result<()> {
    let mut functions: Vec<_> = costs_by_address(view, pattern).into_iter().collect();
    functions.sort_by_cached_key(|(function, costs)| (Reverse(costs.values().sum::<u64>()), *function));
    for (function, costs) in functions.iter().take(MOST_FUNCTIONS) {
        write!(out, "\ninstructions of {}", describe(view, *function))?;
        match open(view.profile, &view.function(*function).mapping) {
            Ok(listing) => write_function(view, &listing, costs, out)?,
            Err(reason) => writeln!(out, " (none: {})", printable(&reason))?,
        }
    }
    if functions.len() > MOST_FUNCTIONS {
        writeln!(out, "\n{} cheaper functions match too", functions.len() - MOST_FUNCTIONS)?;
    }
    Ok(())
}

/// A function that was inlined counts for the one that holds its code.
fn costs_by_address(view: &View<'_>, pattern: &Regex) -> FxHashMap<u32, Costs> {
    let (profile, matching) = (view.profile, view.matching(pattern).collect::<FxHashSet<_>>());
    let (mut functions, mut counted) = (FxHashMap::<_, Costs>::default(), FxHashSet::default());
    let shown = profile.aggregates.iter().filter(|aggregate| view.is_of_event(aggregate)).zip(&view.aggregate_values);
    for (aggregate, &value) in shown.filter(|(aggregate, _)| view.frames_of(aggregate).is_some()) {
        let mut inside = Inside::Nothing;
        counted.clear();
        for &location in profile.stacks[aggregate.stack as usize].locations.iter().rev() {
            let location = &profile.locations[location as usize];
            let Some(outermost) = location.lines.first().map(|line| line.function) else { continue };
            match view.function(outermost).language {
                Language::Kernel => inside = Inside::Kernel,
                Language::Native => {
                    let matches = location.lines.iter().any(|line| matching.contains(&line.function));
                    if matches && counted.insert((outermost, location.address, inside)) {
                        *functions.entry(outermost).or_default().entry((location.address, inside)).or_default() +=
                            value;
                    }
                    inside = Inside::Call;
                }
                Language::Python | Language::Label => {}
            }
        }
    }
    functions
}

fn open(profile: &Profile, Mapping { path, build_id }: &Mapping) -> Result<Listing, String> {
    if profile.health.is_none() {
        return Err("only sampler's own recordings say where in its file each sample was".to_owned());
    }
    if !path.starts_with('/') || build_id.is_empty() {
        return Err("its code is in no ELF file".to_owned());
    }
    let caller = Caller::from_environment();
    let open = |path: &str| Caller::with_rights_of(caller.as_ref(), || Listing::open(path.as_ref(), build_id));
    let elsewhere = || below_roots(profile, path).find_map(|path| open(&path).ok());
    open(path).or_else(|error| elsewhere().ok_or_else(|| format!("{path}: {error}")))
}

fn write_function(view: &View<'_>, listing: &Listing, costs: &Costs, out: &mut dyn Write) -> io::Result<()> {
    // A return address may be the first byte after its function.
    let within =
        |&(address, inside): &(u64, Inside)| FileAddress(address.wrapping_sub((inside == Inside::Call).into()));
    let instructions = listing.functions_around(costs.keys().map(within));
    let (mut by_instruction, mut unplaced) = (vec![[0; 2]; instructions.len()], 0);
    for (&(address, inside), &value) in costs {
        match instruction_at(&instructions, address, inside).map(|index| &mut by_instruction[index]) {
            Some([own, total]) => {
                (*own, *total) = (*own + value * u64::from(inside == Inside::Nothing), *total + value)
            }
            None => unplaced += value,
        }
    }
    let least = costs.values().sum::<u64>().div_ceil(COSTLY_PARTS).max(1);
    let is_shown = |&index: &usize| {
        by_instruction[index.saturating_sub(CONTEXT)..]
            .iter()
            .take(index.min(CONTEXT) + CONTEXT + 1)
            .any(|[_, total]| *total >= least)
    };
    let shown: Vec<_> = (0..instructions.len()).filter(is_shown).collect();
    let described = listing.describe(shown.iter().map(|&index| &instructions[index]));

    writeln!(out, "\n{:>9} {:>6} {:>9} {:>6} {:>9}", "self", "%", "total", "%", "address")?;
    let (whole, mut texts, mut last_line) = (view.total(), FxHashMap::default(), None);
    for (position, (&index, description)) in shown.iter().zip(&described).enumerate() {
        if position > 0 && instructions[shown[position - 1]].end != instructions[index].address {
            writeln!(out, "{:>43}", "...")?;
            last_line = None;
        }
        if let Some(frame) = description
            .source
            .as_ref()
            .filter(|frame| last_line.replace((&frame.file, frame.line)) != Some((&frame.file, frame.line)))
        {
            let text = texts.entry(&frame.file).or_insert_with(|| text(view.profile, &frame.file).unwrap_or_default());
            let line = text.lines().nth(frame.line as usize - 1).unwrap_or_default();
            let file = printable(frame.file.rsplit('/').next().unwrap_or_default());
            writeln!(out, "{}", format!("{:36}{file}:{}  {}", "", frame.line, shortened(line.trim())).trim_end())?;
        }
        let cell =
            |cost: u64| if cost == 0 { String::new() } else { format!("{cost:>9} {:>6.1}", percent(cost, whole)) };
        let [own, total] = by_instruction[index].map(cell);
        writeln!(out, "{own:>16} {total:>16} {:>9x}  {}", instructions[index].address.0, printable(&description.text))?;
    }
    let hidden: u64 =
        (0..instructions.len()).filter(|index| !is_shown(index)).map(|index| by_instruction[index][1]).sum();
    if hidden + unplaced > 0 {
        writeln!(
            out,
            "{:16} {:>9} {:>6.1}  in other instructions",
            "",
            hidden + unplaced,
            percent(hidden + unplaced, whole)
        )?;
    }
    Ok(())
}

/// A frame's address is where it goes on, so a call or a system call is the instruction before.
fn instruction_at(instructions: &[Instruction], address: u64, inside: Inside) -> Option<usize> {
    let next = instructions.partition_point(|instruction| instruction.address.0 < address);
    let before = next.checked_sub(1).filter(|&before| {
        let Instruction { end, is_call, is_system_call, .. } = instructions[before];
        end.0 == address && (inside == Inside::Call && is_call || inside == Inside::Kernel && is_system_call)
    });
    before
        .or_else(|| instructions.get(next).is_some_and(|instruction| instruction.address.0 == address).then_some(next))
}
