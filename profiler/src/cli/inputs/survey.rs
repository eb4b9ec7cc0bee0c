//! A first reading of every input, which keeps what it takes to choose among them and to put them in order.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indexmap::IndexMap;
use sampler_formats::read::name_of;
use sampler_profile::{CallGraph, Profile, Run};

/// Profiles are kept from the first reading up to about this size, and the rest are read again.
const MOST_KEPT_BYTES: usize = 64 << 20;

pub struct Survey<'a> {
    outputs: &'a [PathBuf],
    pub entries: Vec<Entry>,
    /// The names of the files that were skipped, by reason.
    pub skipped: IndexMap<&'static str, Vec<String>>,
    kept_bytes: usize,
}

pub struct Entry {
    pub path: PathBuf,
    pub is_from_folder: bool,
    pub is_output: bool,
    pub modified: Option<SystemTime>,
    /// Its events, its start, its tags and whether it has a call graph.
    pub outline: Profile,
    pub runs: Vec<u64>,
    /// It says that it is a merged or filtered copy.
    pub is_derived: bool,
    /// The checksum and the total of a file in a folder that says nothing of where it comes from.
    pub sums: Option<(u64, u64)>,
    pub notes: Vec<String>,
    /// Those of naming a perf.data file. A recording gave its own when it was made.
    pub warnings: Vec<String>,
    pub profile: Option<Box<Profile>>,
}

impl<'a> Survey<'a> {
    pub fn new(outputs: &'a [PathBuf]) -> Self {
        Self { outputs, entries: Vec::new(), skipped: IndexMap::new(), kept_bytes: 0 }
    }

    /// Also through a link of either kind, or as standard input.
    pub fn is_output(&self, input: &Path) -> bool {
        let identify = |path: &Path| path.metadata().ok().filter(|file| file.is_file()).map(|it| (it.dev(), it.ino()));
        let input = identify(if input.as_os_str() == "-" { Path::new("/dev/stdin") } else { input });
        input.is_some() && self.outputs.iter().any(|output| output.as_os_str() != "-" && identify(output) == input)
    }

    pub fn skip(&mut self, path: &Path, reason: &'static str) {
        self.skipped.entry(reason).or_default().push(name_of(path));
    }

    pub fn skip_where(&mut self, reason: &'static str, mut is_skipped: impl FnMut(usize, &Entry) -> bool) {
        let mut indexes = 0..;
        let skipped = self.entries.extract_if(.., |entry| indexes.next().is_some_and(|index| is_skipped(index, entry)));
        for entry in skipped {
            self.skipped.entry(reason).or_default().push(name_of(&entry.path));
        }
    }

    pub fn add(&mut self, path: PathBuf, profile: Profile, notes: Vec<String>, is_from_folder: bool) {
        let can_be_read_again = path.as_os_str() != "-" && path.is_file();
        let is_kept = self.kept_bytes < MOST_KEPT_BYTES || !can_be_read_again;
        self.kept_bytes += rough_size(&profile);
        let is_derived = !profile.made_from.is_empty();
        let sums = (is_from_folder && profile.health.is_none() && !is_derived).then(|| {
            (profile.checksum(), profile.aggregates.iter().map(|aggregate| aggregate.weight).fold(0, u64::wrapping_add))
        });
        let run =
            Run { started_unix_ns: profile.run.started_unix_ns, tags: profile.run.tags.clone(), ..Run::default() };
        let call_graph = profile.call_graph.as_ref().map(|_| CallGraph::default());
        let warnings = profile.warnings().iter().filter(|_| profile.run.recorder.starts_with("perf"));
        self.entries.push(Entry {
            warnings: warnings.map(|warning| format!("{}: {warning}", name_of(&path))).collect(),
            is_from_folder,
            is_output: self.is_output(&path),
            modified: path.metadata().and_then(|file| file.modified()).ok(),
            outline: Profile { run, events: profile.events.clone(), call_graph, ..Profile::default() },
            runs: profile.runs(),
            is_derived,
            sums,
            notes,
            profile: is_kept.then(|| profile.into()),
            path,
        });
    }
}

fn rough_size(profile: &Profile) -> usize {
    let frames: usize = profile.stacks.iter().map(|stack| stack.locations.len()).sum();
    let entries =
        profile.locations.len() + profile.stacks.len() + profile.aggregates.len() + profile.markers.list.len();
    4096 + 4 * frames + 256 * profile.functions.len() + 64 * entries + 24 * profile.timeline.timed_samples.len()
}
