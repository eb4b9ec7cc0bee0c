//! A file to which a runtime appends the names of its generated code, and when each part was written.
//!
//! A perf map has no timestamps, and those of a jitdump may be of another clock. Without a time, code
//! that is replaced would give its samples to its successor. So the file's growth stands in.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;

const MOST_GROWTHS: usize = 1 << 14;

#[derive(Clone)]
pub struct JitLog {
    /// As the target sees it.
    pub path: PathBuf,
    file: Arc<File>,
    growths: Vec<Growth>,
    checked_ns: u64,
}

/// What was appended between two looks at the file. Times are on the samples' clock.
#[derive(Clone, Copy)]
struct Growth {
    length: u64,
    /// The look before.
    after_ns: u64,
    last_write_ns: u64,
}

impl JitLog {
    pub fn new(file: File, path: PathBuf) -> Self {
        Self { path, file: file.into(), growths: Vec::new(), checked_ns: 0 }
    }

    pub fn is_same_file(&self, other: &File) -> bool {
        let identity = |file: &File| file.metadata().ok().map(|facts| (facts.dev(), facts.ino()));
        identity(&self.file) == identity(other)
    }

    /// Notes how long the file is at `now_ns`.
    pub fn check(&mut self, now_ns: u64) {
        let Ok(facts) = self.file.metadata() else { return };
        // A file that has shrunk was written anew.
        self.growths.truncate(if facts.len() < self.length() { 0 } else { usize::MAX });
        if facts.len() > self.length() {
            if self.growths.len() >= MOST_GROWTHS {
                self.growths.drain(..MOST_GROWTHS / 2);
                self.growths[0].after_ns = 0;
            }
            let age = facts.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
            let after_ns = if self.growths.is_empty() { 0 } else { self.checked_ns };
            let last_write_ns = now_ns.saturating_sub(age.as_nanos() as u64).max(after_ns);
            self.growths.push(Growth { length: facts.len(), after_ns, last_write_ns });
        }
        self.checked_ns = now_ns;
    }

    /// As of the last check.
    pub fn length(&self) -> u64 {
        self.growths.last().map_or(0, |growth| growth.length)
    }

    /// As of the last check.
    pub fn last_write_ns(&self) -> u64 {
        self.growths.last().map_or(0, |growth| growth.last_write_ns)
    }

    /// When the entry that ends at `offset` was written: exactly if it was the last at some check,
    /// and otherwise at the earliest. New code is more likely to be running than what it replaced.
    pub fn written_ns(&self, offset: u64) -> u64 {
        match self.growths.get(self.growths.partition_point(|growth| growth.length < offset)) {
            Some(growth) if growth.length == offset => growth.last_write_ns,
            Some(growth) => growth.after_ns,
            None => self.checked_ns,
        }
    }

    /// Reads from the start. Several threads may do so at once.
    pub fn reader(&self) -> impl Read {
        Cursor { file: &self.file, offset: 0 }
    }
}

struct Cursor<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&length| self.offset += length as u64)
    }
}
