//! Makes a profile of a folded file.
//!
//! Nothing in the format says whether stacks start with the names of a process and a thread, as
//! ours, perf's and bcc's do. They are taken to if every stack starts with what could be such
//! names, and what comes next is a function that only ever starts a stack.

use anyhow::Result;
use sampler_profile::{AggregatedSample, Builder, Language, Line, Location, Profile, Stack, Thread};

use super::KERNEL_FOLLOWS;
use super::count::{self, Count};
use super::frames::{Spelling, spell_all};
use super::lines::Lines;
use crate::display_names::TRUNCATED;

/// The kernel's limit on the name of a process.
const LONGEST_PROCESS_NAME: usize = 15;
/// The functions that only ever start a stack.
const ROOTS: [&str; 8] =
    [TRUNCATED, "_start", "clone", "clone3", "__clone", "__clone3", "__GI___clone3", "runtime.goexit"];
/// Where a walk by frame pointers, or one of the kernel's stack alone, often ends.
const NEAR_ROOTS: [&str; 9] = [
    "[unknown]",
    "__libc_start_",
    "start_thread",
    "entry_SYSCALL_",
    "asm_",
    "el0t_64_",
    "ret_from_fork",
    "secondary_startup_64",
    "common_startup_64",
];

pub fn read(text: &str, notes: &mut Vec<String>) -> Result<Profile> {
    let lines = Lines::parse(text, notes)?;
    let spellings = spell_all(lines.frames.iter().map(String::as_str));
    let names = [1, 2].into_iter().find(|&names| starts_with_names(&lines, &spellings, names)).unwrap_or(0);
    let (event, step) = count::unit_for(lines.stacks.values().copied());
    if !event.unit.is_empty() {
        notes.push(format!("its counts have decimals, so all figures are in {}", event.unit));
    }
    let [truncated, kernel_follows] =
        [TRUNCATED, KERNEL_FOLLOWS].map(|text| lines.frames.get_index_of(text).map(|index| index as u32));

    let mut builder = Builder::with_room_for(lines.stacks.len());
    // By frame: as it is spelled, and as a kernel frame.
    let mut known = vec![[None; 2]; spellings.len()];
    let mut last_thread = None;
    for (mut frames, count) in lines.stacks.into_iter().filter(|&(_, count)| count > 0) {
        let task = [0, 1].map(|index| (index < names).then(|| frames[index]));
        let thread = last_thread.filter(|&(last, _)| last == task).map_or_else(
            || {
                let [process_name, name] = task.map(|frame| frame.map_or("", |at| &lines.frames[at as usize]).into());
                builder.thread(Thread { process_name, name, ..Thread::default() })
            },
            |(_, thread)| thread,
        );
        last_thread = Some((task, thread));
        let is_truncated = truncated.is_some() && frames.get(names).copied() == truncated;
        frames.drain(..names + usize::from(is_truncated));
        let mut in_kernel = false;
        frames.retain_mut(|frame| {
            if Some(*frame) == kernel_follows {
                in_kernel = true;
                return false;
            }
            let index = *frame as usize;
            *frame = *known[index][usize::from(in_kernel)].get_or_insert_with(|| {
                locate(if in_kernel { spellings[index].in_kernel() } else { spellings[index] }, &mut builder)
            });
            true
        });
        let stack =
            builder.stack(Stack { locations: frames, native_truncated: is_truncated, python_truncated: is_truncated });
        let weight = u64::try_from(count / step).unwrap_or(u64::MAX);
        builder.aggregate(AggregatedSample { event: 0, thread, labels: None, stack, samples: weight, weight });
    }
    Ok(builder.finish(Profile { events: vec![event], ..Profile::default() }))
}

fn locate(spelling: Spelling<'_>, builder: &mut Builder) -> u32 {
    let line = Line { function: builder.function(spelling.function()), number: spelling.line };
    builder.location(Location { address: 0, lines: vec![line] })
}

/// Whether the first `names` frames of every stack are no functions.
fn starts_with_names(lines: &Lines, spellings: &[Spelling<'_>], names: usize) -> bool {
    let is_root = |frame: u32| ROOTS.contains(&spellings[frame as usize].name);
    let is_near_root = |frame: u32| {
        let Spelling { name, language, .. } = spellings[frame as usize];
        // `threading` makes up names such as `Thread-1 (<lambda>)`, and no function's has a hyphen.
        language == Language::Python && !name.starts_with("Thread-")
            || NEAR_ROOTS.iter().any(|start| name.starts_with(start))
    };
    // A Python thread's name may have any length and spelling.
    let could_name_thread = |&frame: &u32| !is_root(frame) && !is_near_root(frame);
    let could_name_process = |frame: u32| {
        let text = &lines.frames[frame as usize];
        text.chars().nth(LONGEST_PROCESS_NAME).is_none() && text == spellings[frame as usize].name
    };
    let (mut has_root, mut has_main_thread) = (false, names == 1);
    let (mut near_root, mut others): (Count, Count) = (0, 0);
    for (frames, &count) in &lines.stacks {
        if !frames.get(..names).is_some_and(|task| could_name_process(task[0]) && task.iter().all(could_name_thread)) {
            return false;
        }
        has_main_thread |= frames[0] == frames[names - 1] || lines.frames[frames[names - 1] as usize] == "MainThread";
        let Some(&next) = frames.get(names) else { continue };
        has_root |= is_root(next);
        let is_evidence = is_near_root(next) && lines.frames[frames[0] as usize] != "main";
        let sum = if is_evidence { &mut near_root } else { &mut others };
        *sum = sum.saturating_add(count);
    }
    has_root || has_main_thread && near_root > others
}
