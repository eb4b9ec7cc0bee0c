//! Which stacks pass a view's filters, and which of their frames it shows.
//!
//! Patterns are matched once for each function, and frames are chosen once for each location, so
//! that a stack costs little more than copying it.

use std::borrow::Cow;
use std::rc::Rc;

use regex::Regex;

use super::forked::{starts_worker, without_parents_frames};
use super::names::module_of_unnamed;
use super::view::{Frame, Frames, View};
use super::{Language, Line, Location};

/// The name of a stripped Python interpreter's garbage collector.
pub const GARBAGE_COLLECTOR: &str = "[garbage collector]";

const FOCUSED: u8 = 1;
const IGNORED: u8 = 2;
const PYTHON: u8 = 4;
/// A location that does not always show as exactly one frame.
const UNEVEN: u8 = 8;
const STARTS_WORKER: u8 = 16;

/// What the options say of one function.
#[derive(Clone, Copy)]
struct Verdict {
    /// What it tells of any stack that it is in.
    marks: u8,
    is_shown: bool,
}

/// What a location means for the choice of a stack's innermost frame.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Shown,
    /// Plumbing or the kernel.
    PassedOver,
    /// Code of the interpreter that has no name, and so may be plumbing or real work.
    Unnamed,
    Collector,
}

struct ShownLocation {
    marks: u8,
    role: Role,
    /// Where its frames start and end in a common list: with the plumbing, and without.
    frames: [(usize, usize); 2],
}

/// By stack; `None` for one that is filtered out.
pub fn select(view: &View<'_>) -> Vec<Option<Rc<[Frame]>>> {
    let (profile, options) = (view.profile, view.options);
    let verdicts: Vec<_> = (0..profile.functions.len() as u32).map(|function| judge(view, function)).collect();
    let mut all = Vec::new();
    let shown_locations = profile.locations.iter().map(|location| ShownLocation {
        marks: location.lines.iter().fold(0, |marks, line| marks | verdicts[line.function as usize].marks),
        role: role_of(view, location),
        frames: [false, true].map(|hides_plumbing| {
            let start = all.len();
            add_frames(view, location, &verdicts, hides_plumbing, &mut all);
            (start, all.len())
        }),
    });
    let shown_locations: Vec<_> = shown_locations.collect();
    // Most stacks need only these two tables, which are small enough to stay in the cache.
    let (marks_of, sole_frames): (Vec<u8>, Vec<Frame>) = (shown_locations.iter())
        .map(|shown| match shown.frames.map(|(start, end)| &all[start..end]) {
            [&[with], &[without]] if with == without => (shown.marks, with),
            _ => (shown.marks | UNEVEN, Frame { function: 0, detail: 0 }),
        })
        .unzip();
    let mut frames = Vec::new();
    let shown = profile.stacks.iter().map(|stack| {
        let marks_in =
            |locations: &[u32]| locations.iter().fold(0, |marks, &location| marks | marks_of[location as usize]);
        let (mut locations, mut marks) = (Cow::from(&stack.locations), marks_in(&stack.locations));
        if marks & STARTS_WORKER != 0 && !matches!(options.frames, Frames::All | Frames::Native) {
            locations = without_parents_frames(profile, &locations).into();
            marks = marks_in(&locations);
        }
        let locations = || locations.iter().map(|&location| location as usize);
        if marks & IGNORED != 0 || options.focus.is_some() && marks & FOCUSED == 0 {
            return None;
        }
        if marks & UNEVEN == 0 {
            return Some(locations().map(|location| sole_frames[location]).collect());
        }
        // While no Python code runs, the interpreter's own frames are all that there is to see.
        let hides_plumbing = matches!(options.frames, Frames::Mixed | Frames::Own) && marks & PYTHON != 0;
        frames.clear();
        let worker = unnamed_worker(locations().map(|location| shown_locations[location].role));
        for (depth, location) in locations().enumerate() {
            let (start, end) = shown_locations[location].frames[usize::from(hides_plumbing && worker != Some(depth))];
            all[start..end].iter().for_each(|&frame| frames.push(frame));
        }
        Some(Rc::from(frames.as_slice()))
    });
    if options.frames == Frames::Own {
        let is_own = view.own_functions();
        return shown.map(|frames: Option<Rc<[Frame]>>| Some(own_frames(view, &is_own, &frames?))).collect();
    }
    shown.collect()
}

/// The user's own frames and the call that leaves the last of them, after any frames of labels.
fn own_frames(view: &View<'_>, is_own: &[bool], frames: &[Frame]) -> Rc<[Frame]> {
    let is_own = |frame: &&Frame| is_own[frame.function as usize];
    let (labels, frames) = frames.split_at(view.label_frames(frames));
    let call = frames.iter().rposition(|frame| is_own(&frame)).and_then(|last| frames.get(last + 1));
    labels.iter().chain(frames.iter().filter(is_own)).chain(call).copied().collect()
}

fn role_of(view: &View<'_>, location: &Location) -> Role {
    match location.lines.first().map(|line| view.function(line.function)) {
        Some(function) if function.is_plumbing && module_of_unnamed(&function.name).is_some() => Role::Unnamed,
        Some(function) if function.name == GARBAGE_COLLECTOR => Role::Collector,
        Some(function) if !function.is_plumbing && function.language != Language::Kernel => Role::Shown,
        _ => Role::PassedOver,
    }
}

/// The depth of the unnamed frame that did a stack's work, if one did. Were it hidden too, its time would
/// count as the self time of whichever caller happens to have a name. The collector's helpers are part of it.
fn unnamed_worker(roles: impl DoubleEndedIterator<Item = Role> + ExactSizeIterator) -> Option<usize> {
    let mut from_leaf = roles.enumerate().rev().filter(|(_, role)| *role != Role::PassedOver);
    let (depth, _) = from_leaf.next().filter(|(_, role)| *role == Role::Unnamed)?;
    let caller = from_leaf.map(|(_, role)| role).find(|role| *role != Role::Unnamed);
    (caller != Some(Role::Collector)).then_some(depth)
}

fn judge(view: &View<'_>, index: u32) -> Verdict {
    let (options, function) = (view.options, view.function(index));
    if function.language == Language::Label {
        return Verdict { marks: 0, is_shown: true };
    }
    let matches = |pattern: &Option<Regex>| pattern.as_ref().is_some_and(|pattern| view.matches(pattern, index));
    let mark = |mark, applies| if applies { mark } else { 0 };
    Verdict {
        marks: mark(FOCUSED, matches(&options.focus))
            | mark(IGNORED, matches(&options.ignore))
            | mark(PYTHON, function.language == Language::Python)
            | mark(STARTS_WORKER, starts_worker(&function.name, &function.file)),
        is_shown: is_shown(view, index),
    }
}

/// Whether the options show this function's frames, in a stack that passes their filters.
pub fn is_shown(view: &View<'_>, function: u32) -> bool {
    let options = view.options;
    options.shows(view.function(function).language)
        && (options.include_files.is_empty() || view.is_in_files(&options.include_files, function))
        && (options.exclude_files.is_empty() || !view.is_in_files(&options.exclude_files, function))
        && !options.hide.as_ref().is_some_and(|pattern| view.matches(pattern, function))
}

fn add_frames(view: &View<'_>, location: &Location, verdicts: &[Verdict], hides_plumbing: bool, to: &mut Vec<Frame>) {
    let options = view.options;
    let is_hidden = |line: &Line| hides_plumbing && view.function(line.function).is_plumbing;
    if location.lines.first().is_some_and(is_hidden) {
        return;
    }
    let lines = location.lines.iter().take(if options.addresses { 1 } else { usize::MAX });
    to.extend(lines.filter(|line| verdicts[line.function as usize].is_shown && !is_hidden(line)).map(|line| {
        let detail = match view.function(line.function).language {
            Language::Native if options.addresses => location.address,
            _ if options.lines => line.number.into(),
            _ => 0,
        };
        Frame { function: line.function, detail }
    }));
}
