//! The options of continuous profiling, and the places that come of them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use sampler_formats::{FileFormat, Format};
use sampler_profile::view::Options;
use sampler_system::files::{Caller, Folder, state_folder};

use super::cutter::Cutter;
use super::effects::Output;
use super::fresh_names::fit_for_a_name;
use super::setup::Setup;
use super::{Failure, outputs, values};
use crate::ui::Messages;
use crate::windows::push::{self, Credentials, Endpoint, Pusher, SeriesLabels, Server, Spool};
use crate::windows::{Archive, Windows};

const SHORTEST_WINDOW: Duration = Duration::from_secs(1);
const DEFAULT_SPOOL_BYTES: u64 = 100 << 20;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Continuous profiling")]
pub struct Arguments {
    /// Cut the recording into windows of this length, 1s or more; --output is then a folder
    #[arg(long, value_name = "T", allow_negative_numbers = true, value_parser = window_length)]
    every: Option<Duration>,
    /// Keep only the newest N windows in the folder
    #[arg(long, value_name = "N", requires = "every", allow_negative_numbers = true, value_parser = RangedU64ValueParser::<usize>::new().range(1..=u64::from(u32::MAX)))]
    keep: Option<usize>,
    /// Send each window to this Grafana Pyroscope server
    #[arg(long, value_name = "URL", requires = "every")]
    push: Option<String>,
    /// The service's name in Pyroscope [default: the target's name]
    #[arg(long, value_name = "NAME", requires = "push", value_parser = push::service_name)]
    service: Option<String>,
    /// The tenant in Pyroscope, sent as X-Scope-OrgID
    #[arg(long, value_name = "ID", requires = "push", value_parser = push::tenant)]
    tenant: Option<String>,
    /// A file that holds TOKEN or USER:PASSWORD [default: SAMPLER_PUSH_TOKEN, or SAMPLER_PUSH_USER and SAMPLER_PUSH_PASSWORD]
    #[arg(long, value_name = "FILE", requires = "push")]
    push_credentials: Option<PathBuf>,
    /// Trust the certificate authorities in this PEM file, and no others
    #[arg(long, value_name = "FILE", requires = "push")]
    push_ca: Option<PathBuf>,
    /// Where profiles wait for the server [default: sampler/spool in $XDG_STATE_HOME or ~/.local/state]
    #[arg(long, value_name = "DIR", requires = "push")]
    spool: Option<PathBuf>,
    /// The largest size of the spool [default: 100M]
    #[arg(long, value_name = "SIZE", requires = "push", value_parser = values::size)]
    spool_size: Option<u64>,
}

/// What was asked for, checked as far as can be without touching a file.
pub struct Every {
    length: Duration,
    folder: Option<PathBuf>,
    keep: Option<usize>,
    push: Option<Push>,
}

struct Push {
    endpoint: Endpoint,
    tenant: Option<String>,
    server: Server,
    labels: SeriesLabels,
    spool: Option<PathBuf>,
    spool_bytes: u64,
}

fn window_length(text: &str) -> Result<Duration, &'static str> {
    Some(values::duration(text)?)
        .filter(|length| *length >= SHORTEST_WINDOW)
        .ok_or("a window is at least 1s; 60s suits most")
}

impl Arguments {
    pub fn is_given(&self) -> bool {
        self.every.is_some()
    }

    pub fn check(
        self,
        outputs: &outputs::Arguments,
        setup: &Setup,
        messages: Messages,
    ) -> Result<Option<Every>, Failure> {
        let (Some(length), keep) = (self.every, self.keep) else { return Ok(None) };
        let by_default = (self.push.is_none() || keep.is_some())
            .then(|| format!("sampler-{}-windows", fit_for_a_name(&setup.subject)).into());
        let folder = named_folder(outputs)?.or(by_default);
        Ok(Some(Every { length, folder, keep, push: self.check_push(setup, messages)? }))
    }

    fn check_push(self, setup: &Setup, messages: Messages) -> Result<Option<Push>, Failure> {
        let Some(url) = self.push else { return Ok(None) };
        let usage = |error: anyhow::Error| Failure::usage(format_args!("{error:#}"));
        let endpoint = Endpoint::parse(&url).map_err(|error| Failure::usage(format_args!("--push: {error}")))?;
        let service = self.service.as_deref().unwrap_or(&setup.subject);
        let labels = SeriesLabels::new(service, &setup.options.facts().host, &setup.options.tags).map_err(usage)?;
        if self.push_ca.is_some() && !endpoint.is_encrypted {
            return Err(Failure::usage("--push-ca has no use without TLS; give --push an https URL"));
        }
        let authorities = self.push_ca.as_deref().map(push::read_authorities).transpose().map_err(usage)?;
        let credentials = Credentials::find(self.push_credentials).map_err(usage)?;
        if credentials.is_some() && !endpoint.is_encrypted && !endpoint.is_loopback {
            messages.warn("the credentials cross the network unencrypted; give --push an https URL");
        }
        let server = Server::new(endpoint.clone(), self.tenant.clone(), credentials, authorities);
        let spool_bytes = self.spool_size.unwrap_or(DEFAULT_SPOOL_BYTES);
        Ok(Some(Push { endpoint, tenant: self.tenant, server, labels, spool: self.spool, spool_bytes }))
    }
}

fn named_folder(outputs: &outputs::Arguments) -> Result<Option<PathBuf>, Failure> {
    let is_file = |path: &Path| {
        path.metadata().map_or_else(|_| path.as_os_str() == "-" || Format::of(path).is_some(), |found| !found.is_dir())
    };
    let fault = match outputs.output.as_slice() {
        _ if outputs.format.is_some_and(|format| format != Format::PPROF) => "it takes no --format".to_owned(),
        [_, _, ..] => "give --output once".to_owned(),
        [path] if is_file(path) => format!("give --output a folder in place of {}", path.display()),
        paths => return Ok(paths.first().cloned()),
    };
    Err(Failure::usage(format_args!(
        "--every writes .pb.gz files into one folder, so {fault}; `sampler report FOLDER -o FILE` converts them"
    )))
}

impl Every {
    pub fn outputs(&self) -> impl Iterator<Item = Output> + use<> {
        self.folder.as_ref().map(|_| Output::Recording).into_iter().chain(self.push.as_ref().map(|_| Output::Push))
    }

    /// Only a window's own file has a timeline.
    pub fn needs_timeline(&self) -> bool {
        self.folder.is_some()
    }

    /// It starts threads, so the stopping signals must be blocked by now.
    pub fn start(
        self,
        setup: &Setup,
        caller: Option<&Caller>,
        options: Options,
        messages: Messages,
    ) -> Result<Cutter, Failure> {
        let folder = |path, is_private| Folder { path, caller: caller.cloned(), is_private };
        let archive = self
            .folder
            .map(|path| Archive::open(folder(path, false), &fit_for_a_name(&setup.subject), self.keep))
            .transpose()?;
        let start = |Push { endpoint, tenant, server, labels, spool, spool_bytes }| {
            let path = spool.or_else(|| Some(state_folder(caller)?.join("sampler/spool")));
            let path =
                path.ok_or_else(|| Failure::usage("this user has no home folder for the spool; give --spool DIR"))?;
            let spool = Spool::open(folder(path, true), spool_bytes, &endpoint, tenant.as_deref(), &labels.service)?;
            Ok::<_, Failure>(Pusher::start(server, spool, labels, messages)?)
        };
        let windows = Windows::new(archive, self.push.map(start).transpose()?, options, messages);
        Ok(Cutter::start(self.length, windows)?)
    }
}
