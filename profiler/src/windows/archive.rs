//! The folder of windows: their names, and which of them `--keep` removes.

use std::fmt;
use std::io::ErrorKind;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use sampler_formats::Format;
use sampler_profile::Profile;
use sampler_profile::view::{Options, View};
use sampler_system::files::Folder;

const PREFIX: &str = "window-";
/// In UTC, so that names still sort when the clocks go back.
const TIME: &str = "%Y%m%dT%H%M%S%.6fZ";
const TIME_SHAPE: &str = "00000000T000000.000000Z";

pub struct Archive {
    folder: Folder,
    /// What follows the time in a name.
    ending: String,
    keep: Option<usize>,
}

impl Archive {
    /// `subject` must be fit for a file's name.
    pub fn open(folder: Folder, subject: &str, keep: Option<usize>) -> Result<Self> {
        let archive = Self { folder, ending: format!("-{subject}.pb.gz"), keep };
        match archive.folder.check() {
            Ok(()) => Ok(archive),
            Err(error) => Err(anyhow!("cannot write to {archive}: {error}; choose another folder with --output")),
        }
    }

    /// Gives the file's name.
    pub fn write(&self, window: &Profile) -> Result<String> {
        let start = Timestamp::from_nanosecond(window.run.started_unix_ns.into())?;
        let (name, everything) = (format!("{PREFIX}{}{}", start.strftime(TIME), self.ending), Options::default());
        let view = View::new(window, &everything);
        let written = self.folder.enter().and_then(|folder| folder.write(&name, |out| Format::PPROF.write(&view, out)));
        written.map(|()| name).map_err(|error| {
            anyhow!(
                "cannot write a window to {self}: {error}; recording goes on, but windows are lost until that is mended"
            )
        })
    }

    /// `newest` stays, even if the clock was set back and so it sorts first.
    pub fn prune(&self, newest: &str) -> Result<()> {
        let Some(keep) = self.keep else { return Ok(()) };
        let pruned = self.folder.enter().and_then(|folder| {
            let others = folder.list(|name| name != newest && self.is_window(name))?;
            let removals = others.iter().rev().skip(keep - 1).map(|(name, _)| folder.remove(name));
            // A file that cannot be removed must not stop the removal of the others.
            removals
                .filter_map(Result::err)
                .filter(|error| error.kind() != ErrorKind::NotFound)
                .max_by_key(|error| error.kind())
                .map_or(Ok(()), Err)
        });
        pruned.map_err(|error| anyhow!("cannot remove an old window from {self}: {error}; remove it yourself"))
    }

    fn is_window(&self, name: &str) -> bool {
        let time = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(&self.ending));
        time.is_some_and(|time| time.replace(|character: char| character.is_ascii_digit(), "0") == TIME_SHAPE)
    }
}

impl fmt::Display for Archive {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder.path.display().fmt(formatter)
    }
}
