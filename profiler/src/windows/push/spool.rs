//! Requests that wait on disk. A file holds one: a line of JSON, and then the body.
//!
//! Each server, tenant and service has a folder, so a later run sends nothing to another place.
//! Runs may share one: whoever sends or drops a file holds its lock.

use std::fmt;
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use ring::digest::{SHA256, digest};

use super::endpoint::Endpoint;
use super::request::Request;
use crate::binary::hex;
use crate::files::{Entered, Folder};

const ENDING: &str = ".push";
/// A small file still takes a block.
const BLOCK_BYTES: u64 = 4096;
const MOST_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct Spool {
    folder: Folder,
    most_bytes: u64,
}

/// A file that nobody else will send or drop.
pub struct Claim<'a> {
    folder: Entered<'a>,
    name: &'a str,
    file: File,
}

impl Spool {
    pub fn open(
        parent: Folder,
        most_bytes: u64,
        endpoint: &Endpoint,
        tenant: Option<&str>,
        service: &str,
    ) -> Result<Self> {
        let key = digest(&SHA256, format!("{endpoint} {} {service}", tenant.unwrap_or_default()).as_bytes());
        let spool = Self { folder: Folder { path: parent.path.join(hex(&key.as_ref()[..8])), ..parent }, most_bytes };
        match spool.folder.check() {
            Ok(()) => Ok(spool),
            Err(error) => {
                Err(anyhow!("cannot write to the spool {spool}: {error}; choose another folder with --spool"))
            }
        }
    }

    fn files(&self) -> io::Result<Vec<(String, u64)>> {
        let folder = self.folder.enter()?;
        let files = folder.list(|name| name.ends_with(ENDING))?.into_iter().filter(|(_, facts)| folder.is_ours(facts));
        Ok(files.map(|(name, facts)| (name, facts.st_size.cast_unsigned().next_multiple_of(BLOCK_BYTES))).collect())
    }

    /// Oldest first.
    pub(super) fn names(&self) -> io::Result<Vec<String>> {
        Ok(self.files()?.into_iter().map(|(name, _)| name).collect())
    }

    /// Gives the number of older ones that made way for it.
    pub(super) fn add(&self, request: &Request) -> io::Result<u64> {
        let newest = format!("{:020}-{}{ENDING}", Timestamp::now().as_nanosecond(), std::process::id());
        self.folder.enter()?.write(&newest, |out| {
            writeln!(out, "{}", serde_json::to_string(request)?)?;
            out.write_all(&request.body)
        })?;
        let files = self.files().unwrap_or_default();
        let (mut bytes, mut dropped) = (files.iter().map(|(_, bytes)| bytes).sum::<u64>(), 0);
        for (name, size) in files.iter().filter(|(name, _)| *name != newest) {
            if bytes <= self.most_bytes {
                break;
            }
            // One that cannot be claimed has been sent, or is on its way.
            if let Ok(Some(claim)) = self.claim(name) {
                dropped += u64::from(claim.remove().is_ok());
            }
            bytes -= size;
        }
        Ok(dropped)
    }

    /// `None` if it is gone, or someone else has it.
    pub(super) fn claim<'a>(&'a self, name: &'a str) -> io::Result<Option<Claim<'a>>> {
        let folder = self.folder.enter()?;
        let file = match folder.open(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        // Where there are no locks, one run alone still works.
        let is_free = !matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        Ok((is_free && file.metadata()?.nlink() > 0).then_some(Claim { folder, name, file }))
    }
}

impl Claim<'_> {
    /// `None` if it is damaged, as after a power cut.
    pub fn read(&self) -> Option<Request> {
        let mut bytes = Vec::new();
        (&self.file).take(MOST_FILE_BYTES).read_to_end(&mut bytes).ok()?;
        let body = bytes.split_off(memchr::memchr(b'\n', &bytes)? + 1);
        io::copy(&mut flate2::read::GzDecoder::new(body.as_slice()).take(MOST_FILE_BYTES), &mut io::sink()).ok()?;
        Some(Request { body, ..serde_json::from_slice(&bytes).ok()? })
    }

    pub fn remove(self) -> io::Result<()> {
        self.folder.remove(self.name)
    }
}

impl fmt::Display for Spool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder.path.display().fmt(formatter)
    }
}
