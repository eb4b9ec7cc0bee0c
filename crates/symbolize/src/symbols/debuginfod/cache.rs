//! The folder of downloaded debug files, which elfutils' client uses too. An empty file stands for a miss.

use std::fs::{self, DirBuilder, File};
use std::os::fd::AsFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result};
use sampler_system::files::TemporaryFile;

const FILE_NAME: &str = "debuginfo";
/// Unless the cache's `cache_miss_s` file says otherwise.
const MISS_SECONDS: u64 = 600;

/// The place of one build id's debug file.
pub struct Entry {
    root: PathBuf,
    folder: PathBuf,
}

impl Entry {
    pub fn of(build_id: &str) -> Result<Self> {
        let root = root().context("debuginfod has no cache folder; set DEBUGINFOD_CACHE_PATH")?;
        Ok(Self { folder: root.join(build_id), root })
    }

    pub fn open(&self) -> io::Result<File> {
        File::open(self.folder.join(FILE_NAME))
    }

    pub fn is_recent_miss(&self) -> bool {
        let setting = fs::read_to_string(self.root.join("cache_miss_s")).unwrap_or_default();
        let remembered_for = Duration::from_secs(setting.trim().parse().unwrap_or(MISS_SECONDS));
        let miss = self.folder.join(FILE_NAME).metadata().ok().filter(|file| file.len() == 0);
        miss.and_then(|file| file.modified().ok()?.elapsed().ok()).is_some_and(|age| age < remembered_for)
    }

    /// The file appears only if `write` succeeds.
    pub fn fill(&self, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let cannot_write = || format!("cannot write to {}", self.root.display());
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder).with_context(cannot_write)?;
        let folder = File::open(&self.folder).with_context(cannot_write)?;
        let mut temporary = TemporaryFile::new(folder.as_fd()).with_context(cannot_write)?;
        write(&mut temporary.file)?;
        temporary.publish(FILE_NAME.as_ref()).with_context(cannot_write)
    }

    pub fn remember_miss(&self) {
        // Without the mark, the servers are merely asked again.
        let _ = self.fill(|_| Ok(()));
    }
}

/// Under sudo it is root's own, because the caller must not be able to steer what root writes.
fn root() -> Option<PathBuf> {
    let set = |name| {
        env::var_os(name).filter(|value| !value.is_empty() && env::var_os("SUDO_UID").is_none()).map(PathBuf::from)
    };
    let home = || set("HOME").or_else(|| Some(nix::unistd::User::from_uid(nix::unistd::geteuid()).ok()??.dir));
    set("DEBUGINFOD_CACHE_PATH")
        .or_else(|| Some(set("XDG_CACHE_HOME").or_else(|| Some(home()?.join(".cache")))?.join("debuginfod_client")))
}
