//! Fetches debug files from the servers in `DEBUGINFOD_URLS`, into a cache.

use std::env;
use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ureq::Agent;
use ureq::tls::RootCerts;

use crate::files::Draft;

const MAX_FILE_BYTES: u64 = 8 << 30;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Servers(Vec<Server>);

struct Server {
    url: String,
    /// After one failure it is not asked again, so that a dead server costs one timeout.
    failed: AtomicBool,
}

impl Servers {
    pub(super) fn from_environment() -> Self {
        let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        let urls = urls.split_whitespace().filter(|url| url.starts_with("http"));
        Self(urls.map(|url| Server { url: url.trim_end_matches('/').to_owned(), failed: false.into() }).collect())
    }

    /// `None` if no server has the file.
    pub(super) fn fetch(&self, build_id: &str) -> Result<Option<File>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let cached = cache_folder()
            .context("debuginfod has no cache folder; set DEBUGINFOD_CACHE_PATH")?
            .join(build_id)
            .join("debuginfo");
        // Other clients of this cache record a miss as an empty file.
        if cached.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
            return Ok(Some(File::open(&cached)?));
        }
        let mut outcome = Ok(None);
        for server in self.0.iter().filter(|server| !server.failed.load(Ordering::Relaxed)) {
            match server.download(build_id, &cached) {
                Ok(None) => {}
                Ok(found) => return Ok(found),
                Err(error) => {
                    server.failed.store(true, Ordering::Relaxed);
                    // The part before an `@` is a password.
                    let host = server.url.rsplit('@').next().unwrap_or_default();
                    outcome = Err(anyhow::anyhow!("debuginfod at {host} failed: {error}; check DEBUGINFOD_URLS"));
                }
            }
        }
        outcome
    }
}

impl Server {
    fn download(&self, build_id: &str, cached: &std::path::Path) -> Result<Option<File>> {
        let agent: Agent = crate::https::client_trusting(RootCerts::WebPki)
            .timeout_connect(Some(ANSWER_TIMEOUT))
            .timeout_recv_response(Some(6 * ANSWER_TIMEOUT))
            .timeout_global(Some(DOWNLOAD_TIMEOUT))
            .build()
            .into();
        let response = match agent.get(format!("{}/buildid/{build_id}/debuginfo", self.url)).call() {
            Err(ureq::Error::StatusCode(404)) => return Ok(None),
            response => response?,
        };
        let folder = cached.parent().context("no cache folder")?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let folder = File::open(folder)?;
        let mut draft = Draft::new(folder.as_fd())?;
        let copied = io::copy(&mut response.into_body().into_reader().take(MAX_FILE_BYTES), &mut draft.file)?;
        ensure!(copied < MAX_FILE_BYTES, "the file is larger than {} GiB", MAX_FILE_BYTES >> 30);
        draft.publish(cached.file_name().unwrap_or_default())?;
        Ok(Some(File::open(cached)?))
    }
}

/// The folder that elfutils' client uses too. Under sudo it is root's own, because the caller
/// must not be able to steer what root writes.
fn cache_folder() -> Option<PathBuf> {
    let set = |name| {
        env::var_os(name).filter(|value| !value.is_empty() && env::var_os("SUDO_UID").is_none()).map(PathBuf::from)
    };
    let home = || set("HOME").or_else(|| Some(nix::unistd::User::from_uid(nix::unistd::geteuid()).ok()??.dir));
    set("DEBUGINFOD_CACHE_PATH")
        .or_else(|| Some(set("XDG_CACHE_HOME").or_else(|| Some(home()?.join(".cache")))?.join("debuginfod_client")))
}
