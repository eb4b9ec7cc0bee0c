//! Which of a folder's files are profiles.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;
use sampler_profile::Profile;

use super::read_file;
use super::survey::Survey;

/// The endings of what can be read, with those that keep the most of a run first.
const READ: [&str; 7] = [".pb", ".pprof", ".folded", ".collapsed", ".pstats", ".prof", ".callgrind"];
/// The same for other tools' own files. Beside any of the above, they are most likely what that was made from.
const READ_IF_ALONE: [&str; 4] = [".data", ".cpuprofile", ".speedscope.json", ".perf"];
/// These are not even opened.
const NOT_READ: [&str; 6] = [".html", ".svg", ".json", ".csv", ".dot", ".md"];
const ANOTHER_FORM: &str = "another form of a run that was read";

/// Files whose names differ only in their endings are one run, as are copies of a recording.
pub fn add_to(survey: &mut Survey<'_>, folder: &Path) -> Result<()> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.with_context(|| format!("cannot list {}", folder.display()))?;
    paths.sort_by_cached_key(|path| (split_ending(path), path.clone()));
    let (mut last_stem, mut recordings) = (None, FxHashSet::default());
    let has_usual = paths.iter().any(|path| split_ending(path).1 < READ.len());
    for path in paths {
        let (stem, ending) = split_ending(&path);
        let is_other_tools = READ_IF_ALONE.iter().any(|ending| stem.to_lowercase().ends_with(ending));
        let (must_be_a_profile, mut notes) = (ending < READ.len() || stem.starts_with("callgrind.out"), Vec::new());
        let reason = if !path.is_file() || stem.starts_with('.') {
            "hidden or no regular file"
        } else if is_other_tools && has_usual {
            "another tool's file beside other profiles"
        } else if !is_other_tools && NOT_READ.iter().any(|ending| stem.to_lowercase().ends_with(ending)) {
            "no profile"
        } else if last_stem.as_ref() == Some(&stem) {
            ANOTHER_FORM
        } else {
            match read_file(&path, &mut notes) {
                Err(error) if must_be_a_profile && path.exists() && !survey.is_output(&path) => return Err(error),
                Ok(profile) if ending < READ.len() || is_other_tools || is_surely_a_profile(&profile) => {
                    last_stem = Some(stem);
                    let is_recording = profile.health.is_some() && profile.made_from.is_empty();
                    if !is_recording || recordings.insert(profile.runs()) {
                        survey.add(path, profile, notes, true);
                        continue;
                    }
                    ANOTHER_FORM
                }
                _ => "no profile",
            }
        };
        survey.skip(&path, reason);
    }
    Ok(())
}

/// Any note whose lines end in numbers reads as folded stacks, each of one frame. And `perf.data.old`, or the text of
/// `perf script`, is seldom a run of its own.
fn is_surely_a_profile(profile: &Profile) -> bool {
    let has_callers = profile.call_graph.is_some() || profile.stacks.iter().any(|stack| stack.locations.len() > 1);
    has_callers && !profile.run.recorder.starts_with("perf")
}

/// The file's name without its ending, and that ending's index in [`READ`].
fn split_ending(path: &Path) -> (String, usize) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    let place = READ.iter().position(|ending| name.to_ascii_lowercase().ends_with(ending));
    (name[..name.len() - place.map_or(0, |place| READ[place].len())].to_owned(), place.unwrap_or(READ.len()))
}
