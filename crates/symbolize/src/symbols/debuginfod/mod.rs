//! Fetches debug files from the servers in `DEBUGINFOD_URLS`, as elfutils' client does.

mod cache;
mod download;

use std::env;
use std::fs::File;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use self::cache::Entry;
use self::download::{Downloader, OverLimit, is_stall};
use crate::binary::{Elf, hex};

/// How long a server that stalled or keeps failing is left alone, so that it does not cost a wait for each file.
const REST: Duration = Duration::from_secs(600);
const FAILED_FILES_BEFORE_REST: u32 = 3;

#[derive(Default)]
pub struct Servers {
    list: Vec<Server>,
    /// Made at the first download, since it reads the system's certificates.
    downloader: OnceLock<Downloader>,
}

struct Server {
    url: String,
    trouble: Mutex<Trouble>,
}

#[derive(Default)]
struct Trouble {
    failed_files_in_a_row: u32,
    rests_until: Option<Instant>,
}

impl Servers {
    pub(super) fn from_environment() -> Self {
        let (mut servers, mut needs_signature) = (Self::default(), false);
        for word in env::var("DEBUGINFOD_URLS").unwrap_or_default().split_whitespace() {
            if let Some(policy) = word.strip_prefix("ima:") {
                // Signatures are not checked here, so a server whose files must have one is left out.
                needs_signature = policy == "enforcing";
            } else if word.starts_with("http") && !needs_signature {
                servers.list.push(Server { url: word.trim_end_matches('/').to_owned(), trouble: Mutex::default() });
            }
        }
        servers
    }

    /// `None` if no server has the file.
    pub(super) fn fetch(&self, build_id: &[u8]) -> Result<Option<Elf>> {
        if self.list.is_empty() {
            return Ok(None);
        }
        let entry = Entry::of(&hex(build_id))?;
        let cached = || matching(&entry.open().ok()?, build_id);
        let found = cached();
        if found.is_some() || entry.is_recent_miss() {
            return Ok(found);
        }
        let (mut outcome, mut misses) = (Ok(None), 0);
        for server in &self.list {
            let mut trouble = server.trouble.lock().unwrap_or_else(PoisonError::into_inner);
            if trouble.rests_until.is_some_and(|end| Instant::now() < end) {
                continue;
            }
            match self.download(server, build_id, &entry) {
                Ok(is_found) => {
                    *trouble = Trouble::default();
                    if is_found {
                        return Ok(cached());
                    }
                    misses += 1;
                }
                Err(error) if error.is::<OverLimit>() => outcome = Err(error),
                Err(error) => {
                    trouble.failed_files_in_a_row += 1;
                    if is_stall(&error) || trouble.failed_files_in_a_row >= FAILED_FILES_BEFORE_REST {
                        trouble.rests_until = Some(Instant::now() + REST);
                    }
                    // The part before an `@` is a password.
                    let host = server.url.rsplit('@').next().unwrap_or_default();
                    outcome = Err(anyhow!("debuginfod at {host} failed: {error:#}; check DEBUGINFOD_URLS"));
                }
            }
        }
        if misses == self.list.len() {
            entry.remember_miss();
        }
        outcome
    }

    /// Says whether the server has the file.
    fn download(&self, server: &Server, build_id: &[u8], entry: &Entry) -> Result<bool> {
        let downloader = self.downloader.get_or_init(Downloader::from_environment);
        let url = format!("{}/buildid/{}/debuginfo", server.url, hex(build_id));
        let mut retries = downloader.retries;
        loop {
            let outcome = downloader.get(&url, |write| {
                entry.fill(|file| {
                    write(file)?;
                    matching(file, build_id).map(drop).context("it sent something other than the debug file")
                })
            });
            match outcome {
                Err(error) if retries > 0 && !is_stall(&error) && !error.is::<OverLimit>() => retries -= 1,
                outcome => return outcome,
            }
        }
    }
}

fn matching(file: &File, build_id: &[u8]) -> Option<Elf> {
    Elf::map(file).ok().filter(|found| found.build_id.as_deref() == Some(build_id))
}
