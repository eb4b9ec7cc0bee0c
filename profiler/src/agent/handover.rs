//! The results that an agent still holds when it is stopped, kept in a file for the next agent on its socket.
//!
//! The file has a line of JSON for each run, and then its recording. Only the agent's own user can read it.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use nix::sys::stat::{Mode, umask};
use sampler_system::files::TemporaryFile;
use serde::{Deserialize, Serialize};

use super::peer::Peer;
use super::protocol::Status;
use super::run::Run;
use super::wire;

pub struct Handover(PathBuf);

/// A later version reads these fields.
#[derive(Serialize, Deserialize)]
struct Heading {
    starter: Peer,
    status: Status,
    bytes: u64,
}

impl Handover {
    pub fn beside(socket: &Path) -> Self {
        Self(Path::new(".").join(socket).with_added_extension("results"))
    }

    /// Gives the number of results that nobody had fetched.
    pub(super) fn save(&self, runs: &[Arc<Run>]) -> Result<usize> {
        let unfetched = |run: &Arc<Run>| {
            let progress = run.progress();
            let result = progress.result.clone().filter(|_| !progress.is_fetched)?;
            let (starter, status) = (run.starter.clone(), progress.status.clone());
            Some((Heading { starter, status, bytes: result.len() as u64 }, result))
        };
        let results: Vec<_> = runs.iter().filter_map(unfetched).collect();
        if results.is_empty() {
            return Ok(0);
        }
        let write = || {
            let folder = File::open(self.0.parent().unwrap_or(&self.0))?;
            umask(Mode::S_IRWXG | Mode::S_IRWXO);
            let temporary = TemporaryFile::new(folder.as_fd())?;
            // A folder's default ACL takes the place of the umask.
            temporary.file.set_permissions(Permissions::from_mode(0o600))?;
            results.iter().try_for_each(|(heading, result)| wire::send(&temporary.file, heading, result))?;
            temporary.publish(self.0.file_name().unwrap_or_default())
        };
        write().with_context(|| format!("cannot keep the unfetched results in {}", self.0.display()))?;
        Ok(results.len())
    }

    /// Removes the file once it is read.
    pub(super) fn take(&self) -> Result<Vec<Arc<Run>>> {
        let read = || {
            let file = match File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(&self.0) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
                file => file?,
            };
            let facts = file.metadata()?;
            let is_private = facts.uid() == nix::unistd::geteuid().as_raw() && facts.mode() & 0o077 == 0;
            ensure!(facts.is_file() && is_private, "it is not the agent's own");
            let (mut file, mut runs) = (BufReader::new(file), Vec::new());
            while !file.fill_buf()?.is_empty() {
                let Heading { starter, status, bytes } = wire::receive(&mut file)?;
                runs.push(Run::finished(starter, status, wire::read_payload(&mut file, bytes)?));
            }
            fs::remove_file(&self.0)?;
            Ok(runs)
        };
        read().with_context(|| format!("cannot take over the earlier agent's results in {}", self.0.display()))
    }
}
