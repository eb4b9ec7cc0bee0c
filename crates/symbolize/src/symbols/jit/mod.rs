//! Names generated code from the files that its runtime writes: jitdump files and a perf map.

pub mod dump;
mod history;
pub mod perf_map;

use std::io::{self, BufReader, ErrorKind, Read, Take};
use std::rc::Rc;

use nix::time::{ClockId, clock_gettime};

pub use self::history::History;
use super::{Resolved, named};
use crate::FileAddress;
use crate::binary::{Generated, JitLog, JitSources, Root, SharedJitSources};

const MAX_FILE_BYTES: u64 = 1 << 30;

/// The times of the first and the last sample that share a name at one address.
#[derive(Clone, Copy, Default)]
pub struct Sighting {
    pub first_ns: u64,
    pub last_ns: u64,
}

/// A runtime's word that a range holds this code from now on.
pub struct Entry {
    pub start: u64,
    pub size: u64,
    /// `None` if the code has moved away.
    pub name: Option<Rc<str>>,
    /// `None` if the file does not say, or is known to use another clock than the samples.
    pub time_ns: Option<u64>,
    /// Where in the file the entry ends.
    pub end_offset: u64,
}

pub fn resolve(
    generated: &Generated,
    root: Option<&Root>,
    sightings: &[(FileAddress, Sighting)],
    warnings: &mut Vec<String>,
) -> Vec<Resolved> {
    let ends = |&(address, seen): &(FileAddress, Sighting)| [(address, seen.first_ns), (address, seen.last_ns)];
    let mut questions: Vec<_> = sightings.iter().flat_map(ends).collect();
    questions.sort_unstable();
    questions.dedup();

    let mut names = vec![None; questions.len()];
    let ancestors = generated.sources.lock().ancestors.clone();
    for (sources, until_ns) in [(generated.sources.clone(), u64::MAX)].into_iter().chain(ancestors) {
        // What a parent generates after the fork is not in its child.
        let questions: Vec<_> = questions.iter().map(|&(address, time_ns)| (address, time_ns.min(until_ns))).collect();
        let JitSources { dumps, map, .. } = up_to_date(&sources, root, warnings);
        let dumps = dumps.iter().map(|log| (log, "jitdump", dump::read as Parser<'_>));
        for (log, kind, parser) in dumps.chain(map.iter().map(|log| (log, "JIT map", perf_map::read as Parser<'_>))) {
            if names.contains(&None) {
                let mut history = History::new(&questions);
                warnings.extend(read(log, parser, &mut history).map(|problem| unusable(kind, &log.path, &problem)));
                names.iter_mut().zip(history.answers()).for_each(|(name, found)| *name = name.take().or(found));
            }
        }
    }

    let name_at = |question| names[questions.partition_point(|&other| other < question)].as_deref();
    (sightings.iter())
        .map(|sighting| match ends(sighting).map(name_at) {
            [Some(first), Some(last)] if first != last => named(format!("{first} or {last}")),
            [Some(name), _] | [_, Some(name)] => named(name.to_owned()),
            [None, None] => Resolved::Unnamed(FileAddress(generated.region_around(sighting.0.0))),
        })
        .collect()
}

type Parser<'a> = fn(BufReader<Take<Box<dyn Read + 'a>>>, &mut dyn FnMut(Entry)) -> io::Result<Option<String>>;

/// Gives what is wrong with the file, if anything.
fn read<'a>(log: &'a JitLog, parser: Parser<'a>, history: &mut History<'_>) -> Option<String> {
    let bytes: Box<dyn Read> = Box::new(log.reader());
    let outcome =
        parser(BufReader::with_capacity(64 << 10, bytes.take(MAX_FILE_BYTES.min(log.length()))), &mut |entry| {
            // A timestamp from after the last write is of some other clock. A file's own times are coarse.
            const SLACK_NS: u64 = 1_000_000_000;
            let own_ns = entry.time_ns.filter(|&time_ns| time_ns != 0 && time_ns < log.last_write_ns() + SLACK_NS);
            history.add(
                entry.start,
                entry.size,
                own_ns.unwrap_or_else(|| log.written_ns(entry.end_offset)),
                entry.name,
            );
        });
    let too_long = || (log.length() > MAX_FILE_BYTES).then(|| "only its first GiB was read".to_owned());
    outcome.unwrap_or_else(|error| Some(error.to_string())).or_else(too_long)
}

/// A runtime may write its map late, or write it anew.
fn up_to_date(shared: &SharedJitSources, root: Option<&Root>, warnings: &mut Vec<String>) -> JitSources {
    let sources = &mut *shared.lock();
    if let Some((root, identity)) = root.zip(sources.identity) {
        match perf_map::open(root, identity) {
            Ok(file) if sources.map.as_ref().is_some_and(|held| held.is_same_file(&file)) => {}
            Ok(file) => sources.map = Some(JitLog::new(file, perf_map::path(identity.pid))),
            Err(error) if error.kind() == ErrorKind::NotFound || sources.map.is_some() => {}
            Err(error) => warnings.push(unusable("JIT map", &perf_map::path(identity.pid), &error.to_string())),
        }
    }
    let now = clock_gettime(ClockId::CLOCK_MONOTONIC).map(std::time::Duration::from).unwrap_or_default();
    sources.map.iter_mut().chain(&mut sources.dumps).for_each(|log| log.check(now.as_nanos() as u64));
    sources.clone()
}

fn unusable(kind: &str, path: &std::path::Path, problem: &str) -> String {
    format!("the {kind} {} is damaged or unusable ({problem}), so generated code may lack names", path.display())
}
