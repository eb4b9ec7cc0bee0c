//! The source lines of functions, each with its cost.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use sampler_profile::totals::percent;
use sampler_profile::view::{Options, View};
use sampler_profile::{LARGEST_SOURCE_BYTES, Profile, Sources};
use sampler_system::files::Caller;

use super::input::decode;
use super::table::describe;
use super::text::printable;

const LONGEST_SHOWN_CHARACTERS: usize = 200;
const SOURCE_ENDINGS: &str = "py pyw pyx pxi c h cc cpp cxx C hh hpp hxx inl ipp tcc cu cuh rs go f F f90 F90 f95 f03 f08 s S asm zig d nim swift";
/// Lines shown on each side of one that has a cost.
const CONTEXT: u64 = 2;

/// Self and total, by line. Line 0 stands for those that are not known.
type Costs = BTreeMap<u64, [u64; 2]>;

pub(super) fn write(view: &View<'_>, pattern: &Regex, out: &mut dyn Write) -> io::Result<()> {
    let options = Options { lines: true, addresses: false, ..view.options.clone() };
    let view = View::new(view.profile, &options);
    let (whole, mut last_read) = (view.total(), None);
    for (function, costs) in costs_by_line(&view, pattern) {
        let path = &view.function(function).file;
        let (_, text) = match last_read.take() {
            Some((last, text)) if last == path => last_read.insert((path, text)),
            _ => last_read.insert((path, read_source(path, path, &view.profile.run.sources).map(|(text, _)| text))),
        };
        write!(out, "\nsource of {}", describe(&view, function))?;
        match text {
            _ if path.is_empty() => writeln!(out)?,
            Ok(_) => writeln!(out, " in {}", printable(path))?,
            Err(reason) => writeln!(out, " in {} (no text: {reason})", printable(path))?,
        }
        let lines: Vec<_> = text.as_deref().unwrap_or_default().lines().collect();
        let text_of = |number: u64| lines.get(number.checked_sub(1)? as usize);
        let around =
            costs.keys().filter(|&&line| line > 0).flat_map(|line| line.saturating_sub(CONTEXT)..=line + CONTEXT);
        let numbers: BTreeSet<_> =
            around.filter(|&line| text_of(line).is_some()).chain(costs.keys().copied()).collect();
        writeln!(out, "{:>9} {:>6} {:>9} {:>6} {:>6}", "self", "%", "total", "%", "line")?;
        for number in numbers {
            let cells =
                costs.get(&number).map(|costs| costs.map(|cost| format!("{cost:>9} {:>6.1}", percent(cost, whole))));
            let [own, total] = cells.unwrap_or_default();
            let shown = shortened(text_of(number).unwrap_or(&""));
            let number = if number == 0 { "?".to_owned() } else { number.to_string() };
            let row = format!("{own:>16} {total:>16} {number:>6}  {shown}");
            writeln!(out, "{}", row.trim_end())?;
        }
    }
    Ok(())
}

/// A line's text, but only from a file that is known to be the recorded one. It is shown unasked, and without
/// that check a profile could name any file. A container's file is looked for below its processes' roots.
pub(crate) fn recorded_line(profile: &Profile, path: &str, number: u32) -> Option<String> {
    const MOST_ROOTS: usize = 8;
    let sources = Some(&profile.run.sources).filter(|sources| sources.has_checksum(path))?;
    let pids: BTreeSet<_> = profile.threads.iter().map(|thread| thread.pid).collect();
    let below_roots = pids.iter().take(MOST_ROOTS).map(|pid| format!("/proc/{pid}/root{path}"));
    let mut candidates = [path.to_owned()].into_iter().chain(below_roots);
    let (text, real_path) = candidates.find_map(|found| read_source(path, &found, sources).ok())?;
    // A target chooses the paths in its debug data and code objects, and could name a file of secrets, or a link to one.
    let has_ending = real_path.extension().is_some_and(|ending| SOURCE_ENDINGS.split(' ').any(|known| ending == known));
    if !has_ending && !text.starts_with("#!") {
        return None;
    }
    Some(shortened(text.lines().nth(number.checked_sub(1)? as usize)?.trim())).filter(|line| !line.is_empty())
}

fn shortened(line: &str) -> String {
    printable(&line.chars().take(LONGEST_SHOWN_CHARACTERS).collect::<String>().replace('\t', "    ")).into_owned()
}

/// For each function that matches, with the costliest first.
fn costs_by_line(view: &View<'_>, pattern: &Regex) -> Vec<(u32, Costs)> {
    let mut functions: FxHashMap<_, _> = view.matching(pattern).map(|function| (function, Costs::new())).collect();
    let mut counted = FxHashSet::default();
    for (stack, value) in &view.stacks {
        counted.clear();
        for (depth, frame) in stack.frames.iter().rev().enumerate() {
            if let Some(costs) = functions.get_mut(&frame.function).filter(|_| counted.insert(*frame)) {
                let [own, total] = costs.entry(frame.detail).or_default();
                *own += if depth == 0 { *value } else { 0 };
                *total += value;
            }
        }
    }
    let mut functions: Vec<_> = functions.into_iter().filter(|(_, costs)| !costs.is_empty()).collect();
    functions.sort_by_cached_key(|(function, costs)| {
        (std::cmp::Reverse(costs.values().map(|[_, total]| *total).max()), *function)
    });
    functions
}

/// The path comes from the profile, so it may name a device, a pipe, something huge, or under sudo
/// a file that the caller may not read. Also gives the path at which the file really is.
fn read_source(recorded_path: &str, path: &str, sources: &Sources) -> Result<(String, PathBuf), String> {
    let reason = |error: io::Error| error.kind().to_string();
    let file = fs::metadata(path).map_err(|_| "not found from this folder")?;
    if !file.is_file() || !(1..=LARGEST_SOURCE_BYTES).contains(&file.len()) {
        return Err(format!("empty, over {} MiB or no regular file", LARGEST_SOURCE_BYTES >> 20));
    }
    let mut bytes = Vec::new();
    let open = || File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path);
    let opened = Caller::with_rights_of(Caller::from_environment().as_ref(), open).map_err(reason)?;
    let real_path = fs::read_link(format!("/proc/self/fd/{}", opened.as_raw_fd())).unwrap_or_default();
    opened.take(file.len()).read_to_end(&mut bytes).map_err(reason)?;
    sources.verify(recorded_path, &bytes)?;
    Ok((decode::text_of(&bytes, &mut Vec::new()).map_err(|_| "a binary file")?.into_owned(), real_path))
}
