//! A forked worker's stack starts with a copy of its parent's, down to the line that started it. The parent is not
//! running that line, so views leave those frames out.

use super::markers::SPAN_FILE;
use super::{Function, Language, Profile};

/// Whether a worker's own frames start with this function, of `multiprocessing` or of Celery's copy of it.
pub fn starts_worker(name: &str, file: &str) -> bool {
    name.ends_with("_bootstrap")
        && ["multiprocessing/process.py", "billiard/process.py"].iter().any(|end| file.ends_with(end))
}

/// A stack's locations, without those from its first Python frame up to the start of its worker.
pub(crate) fn without_parents_frames(profile: &Profile, locations: &[u32]) -> Vec<u32> {
    let has = |location: u32, test: fn(&Function) -> bool| {
        profile.locations[location as usize].lines.iter().any(|line| test(&profile.functions[line.function as usize]))
    };
    let is_python = |function: &Function| function.language == Language::Python && function.file != SPAN_FILE;
    let first = locations.iter().position(|&location| has(location, is_python));
    let worker =
        locations.iter().rposition(|&location| has(location, |function| starts_worker(&function.name, &function.file)));
    match first.zip(worker) {
        Some((first, worker)) if first < worker => [&locations[..first], &locations[worker..]].concat(),
        _ => locations.to_vec(),
    }
}
