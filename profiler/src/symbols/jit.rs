//! Names generated code from `/tmp/perf-PID.map`, whose lines are `START SIZE NAME` in hex.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;

use super::{Resolved, named};
use crate::binary::{Generated, Root};
use crate::ids::FileAddress;

const MAX_MAP_BYTES: u64 = 1 << 30;
const MAX_LINE_BYTES: u64 = 1 << 16;
/// No function is this large, and each address that an entry covers costs time.
const MAX_FUNCTION_BYTES: u64 = 1 << 24;

fn path(pid: u32) -> PathBuf {
    format!("/tmp/perf-{pid}.map").into()
}

/// Opens the map of the process with this pid (in its own namespace) and user. Anyone can write
/// to `/tmp`, so only a plain file of that user's or root's counts.
pub fn open_map(root: &Root, (pid, user): (u32, u32)) -> io::Result<File> {
    let file = root.open_without_links(&path(pid))?;
    let metadata = file.metadata()?;
    if metadata.uid() != user && (metadata.uid() != 0 || metadata.nlink() != 1) {
        return Err(io::Error::other("it belongs to another user"));
    }
    Ok(file)
}

pub(super) fn resolve(
    generated: &Generated,
    root: Option<&Root>,
    addresses: &[FileAddress],
    warnings: &mut Vec<String>,
) -> Vec<Resolved> {
    let mut names = vec![None; addresses.len()];
    if let Some((root, identity)) = root.zip(generated.identity) {
        // A runtime may write the map late, or write it anew.
        let map = open_map(root, identity).or_else(|error| generated.map.as_ref().map_or(Err(error), File::try_clone));
        // The held file may have been read before.
        let map = map.and_then(|mut map| map.rewind().map(|()| map));
        let problem = match map.and_then(|map| read(BufReader::new(map.take(MAX_MAP_BYTES)), addresses, &mut names)) {
            Ok(None) => None,
            Ok(Some(line)) => Some(format!("line {line} is not `START SIZE NAME`")),
            Err(error) => {
                Some(error).filter(|error| error.kind() != ErrorKind::NotFound).map(|error| error.to_string())
            }
        };
        warnings.extend(problem.map(|problem| {
            format!(
                "the JIT map {} is damaged or unusable ({problem}), so generated code may lack names",
                path(identity.0).display()
            )
        }));
    }
    (names.into_iter().zip(addresses))
        .map(|(name, &address)| name.map_or(Resolved::Unnamed(address), |name| named(name.to_string())))
        .collect()
}

/// Fills `names`, where a later line overrides an earlier. Gives the number of the first bad line.
pub fn read(
    mut map: impl BufRead,
    addresses: &[FileAddress],
    names: &mut [Option<Rc<str>>],
) -> io::Result<Option<u64>> {
    let mut first_bad = None;
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        let length = map.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        if length == 0 || length as u64 == MAX_LINE_BYTES {
            return Ok(first_bad.or((length != 0).then_some(number)));
        }
        let text = String::from_utf8_lossy(&line);
        let text = text.trim_start_matches('\u{feff}').trim();
        match parse(text) {
            Some((start, size, name)) => {
                let covered = addresses.partition_point(|address| address.0 < start)
                    ..addresses.partition_point(|address| address.0 < start.saturating_add(size));
                if !covered.is_empty() {
                    names[covered].fill(Some(name.into()));
                }
            }
            // The runtime may be in the middle of writing the last line.
            None if text.is_empty() || text.starts_with('#') || !line.ends_with(b"\n") => {}
            None => first_bad = first_bad.or(Some(number)),
        }
    }
    Ok(first_bad)
}

fn parse(line: &str) -> Option<(u64, u64, &str)> {
    let hex = |text: &str| {
        u64::from_str_radix(text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text), 16).ok()
    };
    let (start, rest) = line.split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    Some((hex(start)?, hex(size).filter(|&size| size <= MAX_FUNCTION_BYTES)?, name.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(map: &[u8]) -> (Vec<Option<String>>, Option<u64>) {
        let mut names = vec![None; 3];
        let bad = read(map, &[0x10, 0x20, 0x30].map(FileAddress), &mut names).unwrap();
        (names.into_iter().map(|name| name.map(|name| name.to_string())).collect(), bad)
    }

    #[test]
    fn a_later_line_wins_and_spellings_do_not_matter() {
        let expected = (vec![Some("old one".to_owned()), Some("new".to_owned()), None], None);
        assert_eq!(names(b"10 20 old one\n20 1 new\n30"), expected);
        assert_eq!(names("\u{feff}0x10\t0x20  old one \r\n\r\n# note\r\n0x0020 1 new".as_bytes()), expected);
    }

    #[test]
    fn a_bad_line_is_reported_and_the_rest_still_counts() {
        assert_eq!(
            names(b"10 1 a\nnonsense\n30 1 c\n"),
            (vec![Some("a".to_owned()), None, Some("c".to_owned())], Some(2))
        );
        assert_eq!(names(&[0; 1 << 17]).1, Some(1));
    }
}
