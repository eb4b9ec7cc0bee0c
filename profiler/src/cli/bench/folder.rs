//! The folder that keeps the runs.
//!
//! Under sudo everything here is done with the caller's rights alone. So it all belongs to the
//! caller, and no link lends root's rights, even one that a command makes between two runs.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use anyhow::anyhow;
use sampler_formats::Format;
use sampler_profile::Profile;
use sampler_profile::view::{Options, View};
use sampler_system::files::{Caller, Destination};

use super::side::Side;
use crate::cli::Failure;
use crate::cli::fresh_names::fresh_folder;

const ENDING: &str = ".pb.gz";

pub struct Folder {
    path: PathBuf,
    caller: Option<Caller>,
    /// Outermost first. Those that stay empty are removed again.
    created: Vec<PathBuf>,
}

impl Folder {
    pub fn create(path: Option<PathBuf>, sides: &[Side], caller: Option<Caller>) -> Result<Self, Failure> {
        let path = path.unwrap_or_else(|| fresh_folder(&sides[0].subject()));
        let mut folder = Self { path, caller, created: Vec::new() };
        // `diff` reads whatever lies beside the runs, but nothing beside `base` and `new`.
        folder.check_unused(&folder.path, |name| sides.len() == 1 || name.ends_with(ENDING))?;
        for side in sides {
            let path = folder.path.join(side.name);
            folder.check_unused(&path, |_| true)?;
            let made = Caller::with_rights_of(folder.caller.as_ref(), || {
                let missing = path.ancestors().filter(|path| path.symlink_metadata().is_err());
                folder.created.extend(missing.map(Path::to_owned).collect::<Vec<_>>().into_iter().rev());
                fs::create_dir_all(&path)?;
                tempfile::Builder::new().prefix(".sampler-").tempfile_in(&path).map_err(|error| error.kind())?.close()
            });
            made.map_err(|error| cannot_write(&folder.path, &error))?;
        }
        Ok(folder)
    }

    fn check_unused(&self, path: &Path, is_in_the_way: impl Fn(&str) -> bool) -> Result<(), Failure> {
        let names = Caller::with_rights_of(self.caller.as_ref(), || {
            let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            names.collect::<io::Result<Vec<_>>>()
        });
        let names = match names {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            names => names.map_err(|error| cannot_write(path, &error))?,
        };
        names.iter().filter(|name| !name.starts_with('.') && is_in_the_way(name)).min().map_or(Ok(()), |name| {
            Err(Failure::usage(format_args!(
                "{} already holds {name}, which would mix with the new runs; empty it, or choose another folder with --output",
                path.display()
            )))
        })
    }

    /// The file appears whole or not at all. The names sort in the order of the runs.
    pub fn save(&self, side: &Side, number: u32, count: u32, profile: &Profile) -> Result<PathBuf, Failure> {
        let digits = count.to_string().len();
        let path = self.path.join(side.name).join(format!("{number:0digits$}{ENDING}"));
        let options = Options::default();
        let view = View::new(profile, &options);
        Caller::with_rights_of(self.caller.as_ref(), || {
            if path.symlink_metadata().is_ok() {
                return Err(io::Error::other("something else has made it meanwhile"));
            }
            Destination::open(&path, None)?.write(|out| Format::PPROF.write(&view, out))
        })
        .map_err(|error| cannot_write(&path, &error))?;
        Ok(path)
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(formatter)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        for path in self.created.iter().rev() {
            let _ = Caller::with_rights_of(self.caller.as_ref(), || fs::remove_dir(path));
        }
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> Failure {
    anyhow!("cannot write {}: {error}; choose another folder with --output", path.display()).into()
}
