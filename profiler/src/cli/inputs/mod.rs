//! Which profiles the names of files and folders stand for.
//!
//! There may be more of them than fit in memory. So a first reading chooses among them, and they are then
//! handed out one at a time.

mod folder;
mod overlap;
mod survey;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use sampler_formats::read::{self, name_of};
use sampler_profile::{Profile, Tag, check_alike, events_of, finest_unit, merge_in_order, use_unit};
use sampler_sources::perf_data;

use self::survey::{Entry, Survey};
use super::Failure;
use crate::ui::Messages;

const MOST_NAMED: usize = 5;

pub struct Input {
    pub path: PathBuf,
    pub profile: Profile,
}

pub struct Selection<'a> {
    /// A profile must have them all. One with no value matches any value.
    pub tags: &'a [Tag],
    /// What the command will write.
    pub outputs: &'a [PathBuf],
    pub messages: Messages,
}

/// At least one profile, and all alike.
pub struct Inputs(Vec<Entry>);

impl Inputs {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The events are in the order of the first that was named.
    pub fn merge(mut self) -> Result<Profile> {
        let outlines = || self.0.iter().map(|entry| &entry.outline);
        let events = finest_unit(outlines()).map_or_else(|| events_of(outlines()), |unit| vec![unit]);
        let made_from = (self.count() > 1).then(|| self.0.iter().flat_map(|entry| entry.runs.clone()).collect());
        self.0.sort_by_key(|entry| entry.outline.run.started_unix_ns);
        let merged = merge_in_order(events, self.read().map(|input| Ok(input?.profile)))?;
        Ok(Profile { made_from: made_from.unwrap_or(merged.made_from), ..merged })
    }

    pub fn read(self) -> impl ExactSizeIterator<Item = Result<Input>> {
        let unit = finest_unit(self.0.iter().map(|entry| &entry.outline));
        self.0.into_iter().map(move |Entry { path, profile, .. }| {
            let mut profile = profile.map_or_else(|| read_file(&path, &mut Vec::new()), |kept| Ok(*kept))?;
            unit.iter().for_each(|unit| use_unit(&mut profile, unit));
            Ok(Input { path, profile })
        })
    }
}

impl Selection<'_> {
    /// It says what it skipped, and how each file was read.
    pub fn choose(&self, paths: &[PathBuf]) -> Result<Inputs, Failure> {
        let mut survey = self.survey(paths)?;
        let has_others = survey.entries.iter().any(|entry| !entry.is_output);
        overlap::skip_sums(&mut survey);
        // An output may replace an earlier output of the same command, or a file that cannot be merged with the inputs.
        let model = survey.entries.iter().find(|entry| !entry.is_output).map(|entry| entry.outline.clone());
        survey.skip_where("an output of this command", |_, entry| {
            let is_unlike = model.as_ref().is_some_and(|model| check_alike(model, &entry.outline).is_err());
            has_others && entry.is_output && entry.is_from_folder && (entry.is_derived || is_unlike)
        });
        if let Some(entry) = survey.entries.iter().find(|entry| entry.is_output) {
            let name = name_of(&entry.path);
            return Err(Failure::usage(format_args!("{name} is an input too, and would be lost; name another output")));
        }
        self.pick_by_tags(&mut survey)?;
        overlap::skip_derived(&mut survey)?;
        let Survey { entries, skipped, .. } = survey;
        entries.iter().flat_map(|entry| &entry.notes).for_each(|note| self.messages.note(note));
        entries.iter().flat_map(|entry| &entry.warnings).for_each(|warning| self.messages.warn(warning));
        for (reason, names) in &skipped {
            self.messages.note(format_args!("skipped, as {reason}: {}", list(names)));
        }
        let first = entries.first().ok_or_else(|| anyhow!("no profile is left to read; name the files"))?;
        for other in &entries {
            check_alike(&first.outline, &other.outline)
                .with_context(|| format!("{} and {} do not go together", name_of(&first.path), name_of(&other.path)))?;
        }
        Ok(Inputs(entries))
    }

    fn survey(&self, paths: &[PathBuf]) -> Result<Survey<'_>> {
        let mut survey = Survey::new(self.outputs);
        let from_standard_input = paths.iter().filter(|path| path.as_os_str() == "-").count();
        ensure!(from_standard_input <= 1, "standard input can be read only once; give `-` once");
        for path in paths {
            if path.as_os_str() != "-" && path.is_dir() {
                let before = survey.entries.len();
                folder::add_to(&mut survey, path)?;
                ensure!(survey.entries.len() > before, "{}: no profile in this folder; name the files", path.display());
            } else {
                let mut notes = Vec::new();
                let profile = read_file(path, &mut notes)?;
                survey.add(path.clone(), profile, notes, false);
            }
        }
        Ok(survey)
    }

    fn pick_by_tags(&self, survey: &mut Survey<'_>) -> Result<()> {
        let matches = |tag: &Tag, wanted: &Tag| tag.key == wanted.key && (wanted.value.is_none() || tag == wanted);
        let is_picked = |entry: &Entry| {
            self.tags.iter().all(|wanted| entry.outline.run.tags.iter().any(|tag| matches(tag, wanted)))
        };
        if !survey.entries.iter().any(is_picked) {
            let wanted: Vec<_> = self.tags.iter().map(Tag::to_string).collect();
            let mut known: Vec<_> =
                survey.entries.iter().flat_map(|entry| &entry.outline.run.tags).map(Tag::to_string).collect();
            known.sort();
            known.dedup();
            let remedy = if known.is_empty() {
                "none has tags, which only a .pb.gz recording keeps".to_owned()
            } else {
                format!("their tags are {}", list(&known))
            };
            bail!("no profile is tagged {}; {remedy}", wanted.join(" and "));
        }
        survey.skip_where("not tagged so", |_, entry| !is_picked(entry));
        Ok(())
    }
}

/// A perf.data file has addresses and no names, so it goes through the recorder.
fn read_file(path: &Path, notes: &mut Vec<String>) -> Result<Profile> {
    read::read_file_with(path, notes, |bytes, notes| {
        if perf_data::recognizes(&bytes) { perf_data::read(bytes) } else { read::read(&bytes, notes) }
    })
}

fn list(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMED) {
        Some((named, more @ [_, ..])) => format!("{} and {} more", named.join(", "), more.len()),
        _ => names.join(", "),
    }
}
