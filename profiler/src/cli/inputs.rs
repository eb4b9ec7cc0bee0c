//! Which profiles the names of files and folders stand for.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::format::read::{name_of, read_file};
use crate::profile::{Profile, Tag, check_alike, use_finest_unit};
use crate::ui::Messages;

/// The endings of what can be read, with those that keep the most of a run first.
const READ: [&str; 7] = [".pb", ".pprof", ".folded", ".collapsed", ".pstats", ".prof", ".callgrind"];
/// In a folder, these are not even opened.
const NOT_READ: [&str; 6] = [".html", ".svg", ".json", ".csv", ".dot", ".md"];
const MOST_NAMED: usize = 5;

pub struct Input {
    pub path: PathBuf,
    pub profile: Profile,
}

pub struct Selection<'a> {
    /// A profile must have them all. One with no value matches any value.
    pub tags: &'a [Tag],
    /// What the command will write, which is no input when it lies in a folder.
    pub outputs: &'a [PathBuf],
    pub messages: Messages,
}

/// The files that were skipped, by reason.
type Skipped = indexmap::IndexMap<&'static str, Vec<String>>;

impl Selection<'_> {
    /// At least one profile, and all alike. It says what it skipped, and how each file was read.
    pub fn read(&self, paths: &[PathBuf]) -> Result<Vec<Input>> {
        let (mut inputs, mut skipped) = (Vec::new(), Skipped::new());
        let from_standard_input = paths.iter().filter(|path| path.as_os_str() == "-").count();
        ensure!(from_standard_input <= 1, "standard input can be read only once; give `-` once");
        for path in paths {
            if path.as_os_str() != "-" && path.is_dir() {
                let before = inputs.len();
                self.read_folder(path, &mut inputs, &mut skipped)?;
                ensure!(inputs.len() > before, "{}: no profile in this folder; name the files", path.display());
            } else {
                let mut notes = Vec::new();
                inputs.push(Input { path: path.clone(), profile: read_file(path, &mut notes)? });
                notes.iter().for_each(|note| self.messages.note(note));
            }
        }
        self.pick_by_tags(&mut inputs, &mut skipped)?;
        for (reason, names) in &skipped {
            self.messages.note(format_args!("skipped, as {reason}: {}", list(names)));
        }
        for other in inputs.iter().skip(1) {
            check_alike(&inputs[0].profile, &other.profile).with_context(|| {
                format!("{} and {} do not go together", name_of(&inputs[0].path), name_of(&other.path))
            })?;
        }
        use_finest_unit(inputs.iter_mut().map(|input| &mut input.profile).collect());
        Ok(inputs)
    }

    /// Files whose names differ only in their endings are one run, as are copies of a recording.
    fn read_folder(&self, folder: &Path, inputs: &mut Vec<Input>, skipped: &mut Skipped) -> Result<()> {
        let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = paths.with_context(|| format!("cannot list {}", folder.display()))?;
        paths.sort_by_cached_key(|path| (split_ending(path), path.clone()));
        let outputs: Vec<_> = self.outputs.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let (mut last_stem, mut runs) = (None, HashSet::new());
        for path in paths {
            let (stem, ending) = split_ending(&path);
            let mut notes = Vec::new();
            let reason = if !path.is_file() || stem.starts_with('.') {
                "hidden or no regular file"
            } else if path.canonicalize().is_ok_and(|path| outputs.contains(&path)) {
                "an output of this command"
            } else if NOT_READ.iter().any(|ending| stem.to_lowercase().ends_with(ending)) {
                "no profile"
            } else if last_stem.as_ref() == Some(&stem) {
                "another form of a run that was read"
            } else {
                match read_file(&path, &mut notes) {
                    Err(error) if ending < READ.len() || stem.starts_with("callgrind.out") => return Err(error),
                    Ok(profile) if ending < READ.len() || is_surely_a_profile(&profile) => {
                        last_stem = Some(stem);
                        let run = &profile.run;
                        let identity = (run.started_unix_ns, run.duration_seconds.to_bits(), run.host.clone());
                        if profile.health.is_none() || runs.insert(identity) {
                            notes.iter().for_each(|note| self.messages.note(note));
                            inputs.push(Input { path, profile });
                            continue;
                        }
                        "another form of a run that was read"
                    }
                    _ => "no profile",
                }
            };
            skipped.entry(reason).or_default().push(name_of(&path));
        }
        Ok(())
    }

    fn pick_by_tags(&self, inputs: &mut Vec<Input>, skipped: &mut Skipped) -> Result<()> {
        let matches = |tag: &Tag, wanted: &Tag| tag.key == wanted.key && (wanted.value.is_none() || tag == wanted);
        let is_picked = |input: &Input| {
            self.tags.iter().all(|wanted| input.profile.run.tags.iter().any(|tag| matches(tag, wanted)))
        };
        if !inputs.iter().any(is_picked) {
            let wanted: Vec<_> = self.tags.iter().map(Tag::to_string).collect();
            let mut known: Vec<_> =
                inputs.iter().flat_map(|input| &input.profile.run.tags).map(Tag::to_string).collect();
            known.sort();
            known.dedup();
            let remedy = if known.is_empty() {
                "none has tags, which only a .pb.gz recording keeps".to_owned()
            } else {
                format!("their tags are {}", list(&known))
            };
            bail!("no profile is tagged {}; {remedy}", wanted.join(" and "));
        }
        for input in inputs.extract_if(.., |input| !is_picked(input)) {
            skipped.entry("not tagged so").or_default().push(name_of(&input.path));
        }
        Ok(())
    }
}

/// Any note whose lines end in numbers reads as folded stacks, each of one frame.
fn is_surely_a_profile(profile: &Profile) -> bool {
    profile.call_graph.is_some() || profile.stacks.iter().any(|stack| stack.locations.len() > 1)
}

/// The file's name without its ending, and that ending's place in [`READ`].
fn split_ending(path: &Path) -> (String, usize) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    let place = READ.iter().position(|ending| name.to_ascii_lowercase().ends_with(ending));
    (name[..name.len() - place.map_or(0, |place| READ[place].len())].to_owned(), place.unwrap_or(READ.len()))
}

fn list(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMED) {
        Some((named, more @ [_, ..])) => format!("{} and {} more", named.join(", "), more.len()),
        _ => names.join(", "),
    }
}
