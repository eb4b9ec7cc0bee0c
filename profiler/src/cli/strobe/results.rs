//! The files of finished runs, named after their ids.

use std::path::{self, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use sampler_formats::Format;
use sampler_formats::read::read_file;
use sampler_profile::Profile;
use sampler_profile::view::{Options, View};
use sampler_system::files::{Caller, state_folder};

use crate::cli::Failure;
use crate::cli::outputs::Outputs;
use crate::ui::Messages;

const REMEDY: &str = "set SAMPLER_OUTPUT_DIR to a folder of yours";

pub struct Results {
    folder: PathBuf,
    caller: Option<Caller>,
}

impl Results {
    pub fn find() -> Result<Self> {
        let caller = Caller::from_environment();
        let given = env::var_os("SAMPLER_OUTPUT_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let folder = given.or_else(|| Some(state_folder(caller.as_ref())?.join("sampler")));
        let folder = path::absolute(folder.with_context(|| format!("there is no home folder; {REMEDY}"))?)?;
        Ok(Self { folder, caller })
    }

    pub fn report(&self, id: u64) -> PathBuf {
        self.folder.join(format!("strobelight-{id}.html"))
    }

    fn recording(&self, id: u64) -> PathBuf {
        self.report(id).with_extension("pb.gz")
    }

    fn open(&self, id: u64) -> Result<Outputs, Failure> {
        if !self.folder.is_dir() {
            Caller::with_rights_of(self.caller.as_ref(), || fs::create_dir_all(&self.folder))
                .with_context(|| format!("{REMEDY}: cannot create {}", self.folder.display()))?;
        }
        // The recording is last, since it marks the run as saved.
        let wanted = vec![(self.report(id), Format::HTML), (self.recording(id), Format::PPROF)];
        Outputs::open(wanted, self.caller.as_ref())
            .map_err(|_| Failure::new(1, format_args!("cannot write in {}; {REMEDY}", self.folder.display())))
    }

    /// For before a run starts.
    pub fn check(&self) -> Result<(), Failure> {
        self.open(0).map(drop)
    }

    pub fn write(&self, id: u64, profile: &Profile) -> Result<(), Failure> {
        self.open(id)?.write(&View::new(profile, &Options::default()), Messages { quiet: true })
    }

    /// `None` if that run has not been saved.
    pub fn read(&self, id: u64) -> Result<Option<Profile>> {
        let path = self.recording(id);
        path.is_file()
            .then(|| Caller::with_rights_of(self.caller.as_ref(), || Ok(read_file(&path, &mut Vec::new())))?)
            .transpose()
    }
}
