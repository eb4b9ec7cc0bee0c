//! Requests that wait on disk. A file holds one: a line of JSON, and then the body.
//!
//! Each server, tenant and service has a folder, so a later run sends nothing to another place.
//! Runs may share one: whoever sends or drops a file holds its lock. While the folder cannot be
//! written, requests wait in memory, so that a full disk does not stop the pushing.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use sampler_symbolize::binary::hex;
use sampler_system::files::{Entered, Folder};

use super::endpoint::Endpoint;
use super::request::Request;

const ENDING: &str = ".push";
/// Of the body of a request that the server found invalid.
const SET_ASIDE_ENDING: &str = ".refused.pb.gz";
/// A small file still takes a block.
const BLOCK_BYTES: u64 = 4096;
const MOST_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct Spool {
    folder: Folder,
    most_bytes: u64,
    /// By the names that their files would have.
    in_memory: Arc<Mutex<BTreeMap<String, Request>>>,
}

/// A request that nobody else will send. A file is not dropped either while it is claimed.
pub struct Claim<'a> {
    spool: &'a Spool,
    name: &'a str,
    file: Option<(Entered<'a>, File)>,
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
        let folder = Folder { path: parent.path.join(hex(&key.as_ref()[..8])), ..parent };
        let spool = Self { folder, most_bytes, in_memory: Arc::default() };
        match spool.folder.check() {
            Ok(()) => Ok(spool),
            Err(error) => {
                Err(anyhow!("cannot write to the spool {spool}: {error}; choose another folder with --spool"))
            }
        }
    }

    fn in_memory(&self) -> MutexGuard<'_, BTreeMap<String, Request>> {
        self.in_memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// With their sizes, oldest first. A folder that cannot be listed has none for now.
    fn files(&self, ending: &str) -> Vec<(String, u64)> {
        let Ok(folder) = self.folder.enter() else { return Vec::new() };
        let files = folder.list(|name| name.ends_with(ending)).unwrap_or_default();
        let ours = files.into_iter().filter(|(_, facts)| folder.is_ours(facts));
        ours.map(|(name, facts)| (name, facts.st_size.cast_unsigned().next_multiple_of(BLOCK_BYTES))).collect()
    }

    /// With their sizes, oldest first.
    fn waiting(&self) -> Vec<(String, u64)> {
        let mut waiting = self.files(ENDING);
        waiting.extend(self.in_memory().iter().map(|(name, request)| (name.clone(), request.body.len() as u64)));
        waiting.sort();
        waiting
    }

    /// Of those that wait, oldest first.
    pub(super) fn names(&self) -> Vec<String> {
        self.waiting().into_iter().map(|(name, _)| name).collect()
    }

    /// If that fails, the request waits in memory.
    pub(super) fn add(&self, request: Request) -> io::Result<()> {
        let name = format!("{:020}-{}{ENDING}", Timestamp::now().as_nanosecond(), std::process::id());
        self.write(&name, &request).inspect_err(|_| drop(self.in_memory().insert(name, request)))
    }

    fn write(&self, name: &str, request: &Request) -> io::Result<()> {
        self.folder.enter()?.write(name, |out| {
            writeln!(out, "{}", serde_json::to_string(request)?)?;
            out.write_all(&request.body)
        })
    }

    /// For the end of the run. Gives the number that still cannot be written, and so are lost.
    pub(super) fn write_those_in_memory(&self) -> u64 {
        let requests = std::mem::take(&mut *self.in_memory());
        requests.iter().filter(|(name, request)| self.write(name, request).is_err()).count() as u64
    }

    /// Keeps its body as a pprof file, which is not sent again.
    pub(super) fn set_aside(&self, name: &str, request: &Request) -> io::Result<()> {
        self.folder.enter()?.write(&name.replace(ENDING, SET_ASIDE_ENDING), |out| out.write_all(&request.body))
    }

    /// Drops what was set aside and then the oldest requests, until the rest fit. The newest always stays.
    /// Gives the number of requests that were dropped.
    pub(super) fn trim(&self) -> u64 {
        let mut entries = [self.files(SET_ASIDE_ENDING), self.waiting()].concat();
        let (mut bytes, mut dropped) = (entries.iter().map(|(_, bytes)| bytes).sum::<u64>(), 0);
        entries.pop();
        for (name, size) in &entries {
            if bytes <= self.most_bytes {
                break;
            }
            // A request that cannot be locked has been sent, or another run is sending it.
            if let Ok(Some(claim)) = self.claim(name) {
                dropped += u64::from(claim.remove().is_ok() && name.ends_with(ENDING));
            }
            bytes -= size;
        }
        dropped
    }

    /// `None` if it is gone, or someone else has it.
    pub(super) fn claim<'a>(&'a self, name: &'a str) -> io::Result<Option<Claim<'a>>> {
        if self.in_memory().contains_key(name) {
            return Ok(Some(Claim { spool: self, name, file: None }));
        }
        let folder = self.folder.enter()?;
        let file = match folder.open(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        // On a file system without locks, a single run can still use the spool.
        let is_free = !matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        Ok((is_free && file.metadata()?.nlink() > 0).then_some(Claim { spool: self, name, file: Some((folder, file)) }))
    }
}

impl Claim<'_> {
    /// `None` if it is damaged, as after a power cut.
    pub fn read(&self) -> Option<Request> {
        let Some((_, file)) = &self.file else { return self.spool.in_memory().get(self.name).cloned() };
        let mut bytes = Vec::new();
        file.take(MOST_FILE_BYTES).read_to_end(&mut bytes).ok()?;
        let body = bytes.split_off(memchr::memchr(b'\n', &bytes)? + 1);
        io::copy(&mut flate2::read::GzDecoder::new(body.as_slice()).take(MOST_FILE_BYTES), &mut io::sink()).ok()?;
        Some(Request { body, ..serde_json::from_slice(&bytes).ok()? })
    }

    pub fn remove(self) -> io::Result<()> {
        self.spool.in_memory().remove(self.name);
        self.file.map_or(Ok(()), |(folder, _locked)| folder.remove(self.name))
    }
}

impl fmt::Display for Spool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder.path.display().fmt(formatter)
    }
}
