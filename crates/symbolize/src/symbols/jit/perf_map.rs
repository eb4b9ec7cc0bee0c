//! Reads `/tmp/perf-PID.map`, whose lines are `START SIZE NAME` in hex.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use super::Entry;
use crate::binary::{MapWriter, Root};

const MAX_LINE_BYTES: u64 = 1 << 16;

pub fn path(pid: u32) -> PathBuf {
    format!("/tmp/perf-{pid}.map").into()
}

/// Anyone can write to `/tmp`, so only a plain file of the process's user or of root counts.
pub fn open(root: &Root, MapWriter { pid, user, started }: MapWriter) -> io::Result<File> {
    /// Some file systems round times down, and the wall clock may have been corrected since.
    const SLACK: Duration = Duration::from_secs(5);
    let file = root.open_without_links(&path(pid))?;
    let metadata = file.metadata()?;
    if metadata.uid() != user && (metadata.uid() != 0 || metadata.nlink() != 1) {
        return Err(io::Error::other("it belongs to another user"));
    }
    if started.duration_since(metadata.modified()?).is_ok_and(|age| age > SLACK) {
        return Err(io::Error::other("an earlier process with the same pid wrote it"));
    }
    Ok(file)
}

/// Gives `visit` each entry in turn. The result tells of the first bad line, if there is one.
pub fn read(mut map: impl BufRead, visit: &mut dyn FnMut(Entry)) -> io::Result<Option<String>> {
    let (mut first_bad, mut end_offset) = (None, 0);
    let mut line = Vec::new();
    for number in 1u64.. {
        line.clear();
        let length = map.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
        if length == 0 || length == MAX_LINE_BYTES {
            first_bad = first_bad.or((length != 0).then_some(number));
            break;
        }
        end_offset += length;
        let text = String::from_utf8_lossy(&line);
        let text = text.trim_start_matches('\u{feff}').trim();
        match parse(text) {
            Some((start, size, name)) => {
                visit(Entry { start, size, name: Some(name.into()), time_ns: None, end_offset })
            }
            // The runtime may be in the middle of writing the last line.
            None if text.is_empty() || text.starts_with('#') || !line.ends_with(b"\n") => {}
            None => first_bad = first_bad.or(Some(number)),
        }
    }
    Ok(first_bad.map(|number| format!("line {number} is not `START SIZE NAME`")))
}

fn parse(line: &str) -> Option<(u64, u64, &str)> {
    let hex = |text: &str| {
        u64::from_str_radix(text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text), 16).ok()
    };
    let (start, rest) = line.split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    Some((hex(start)?, hex(size)?, name.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FileAddress;
    use crate::symbols::jit::History;

    fn names(map: &[u8]) -> (Vec<Option<String>>, Option<u64>) {
        let questions = [0x10, 0x20, 0x30].map(|address| (FileAddress(address), 0));
        let mut history = History::new(&questions);
        let bad = read(map, &mut |entry| history.add(entry.start, entry.size, 0, entry.name)).unwrap();
        let names = history.answers().into_iter().map(|name| name.map(|name| name.to_string()));
        (names.collect(), bad.map(|text| text.split(' ').nth(1).unwrap().parse().unwrap()))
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
