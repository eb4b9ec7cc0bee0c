//! A recording in progress: in this process, or in the agent where eBPF takes a privilege that this one lacks.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use sampler_profile::Profile;
use sampler_record::Recorder;
use sampler_record::symbolizing::{Pending, SharedSymbolizer};
use sampler_sources::{Backend, Target};
use sampler_system::privileges::{can_load_programs, no_privilege};
use sampler_system::readiness::wait_for_any;

use super::setup::Setup;
use crate::agent::protocol::{Code, Ending, Refusal, Request, StartRequest, Status};
use crate::agent::{Client, check_mode, socket_path};

const STATUS_EVERY: Duration = Duration::from_millis(250);

pub enum Session {
    Direct(Box<Recorder>, SharedSymbolizer),
    Remote(Box<Remote>),
}

pub struct Remote {
    agent: Client,
    status: Status,
    started: Instant,
    next_status: Instant,
    /// Whether the run's maximum duration is the agent's choice, and not the user's.
    is_open_ended: bool,
}

/// For a caller with no privilege of its own.
pub fn find_agent() -> Result<Client> {
    Client::find()?.with_context(|| {
        format!("{}, or have root start `sampler agent` (none listens on {})", no_privilege(), socket_path().display())
    })
}

/// Refuses what only a recorder of our own can do.
pub fn check_for_agent(setup: &Setup) -> Result<()> {
    ensure!(setup.options.backend == Backend::Ebpf, "the agent records with eBPF; leave out --backend");
    check_mode(setup.options.mode)?;
    ensure!(
        !matches!(setup.options.target, Target::All | Target::Cgroup(_)),
        "the agent records only your own processes, so not --all or --cgroup; give --pid, or use sudo"
    );
    ensure!(
        setup.debug_dirs.is_empty(),
        "the agent opens no folder that a caller names; put the debug files beside the program, or use --debug-dir with sudo"
    );
    Ok(())
}

/// `None` if this process is to record by itself.
fn agent_for(setup: &Setup) -> Result<Option<Client>> {
    if can_load_programs() || setup.options.backend != Backend::Ebpf {
        return setup.options.check_access().map(|()| None);
    }
    let agent = find_agent()?;
    check_for_agent(setup).map(|()| Some(agent))
}

impl Session {
    /// The quick checks, for before anything is opened or started.
    pub fn check_access(setup: &Setup) -> Result<()> {
        agent_for(setup).map(drop)
    }

    /// Returns once samples are flowing. It is for the caller to stop after `duration`.
    pub fn start(setup: Setup, duration: Option<Duration>) -> Result<Self> {
        let Some(mut agent) = agent_for(&setup)? else {
            let names = SharedSymbolizer::new(setup.debug_dirs);
            return Ok(Self::Direct(sampler_sources::start(&setup.options, setup.plan)?.into(), names));
        };
        let max_duration = duration.map_or(agent.greeting.max_duration, |duration| duration.as_secs_f64());
        let status = agent.start(StartRequest {
            tied: true,
            max_duration: Some(max_duration),
            ..StartRequest::from(&setup.options)
        })?;
        let (started, is_open_ended) = (Instant::now(), duration.is_none());
        Ok(Self::Remote(Remote { agent, status, started, next_status: started, is_open_ended }.into()))
    }

    /// The agent's id for it.
    pub fn run_id(&self) -> Option<u64> {
        if let Self::Remote(remote) = self { Some(remote.status.id) } else { None }
    }

    pub fn notes(&self) -> &[String] {
        match self {
            Self::Direct(recorder, _) => &recorder.notes,
            Self::Remote(remote) => &remote.status.notes,
        }
    }

    pub fn command_started(&mut self) {
        match self {
            Self::Direct(recorder, _) => recorder.command_started(),
            // The next request meets the same failure.
            Self::Remote(remote) => drop(remote.agent.ask(&Request::Launched { run: remote.status.id })),
        }
    }

    pub fn elapsed(&self) -> Duration {
        match self {
            Self::Direct(recorder, _) => recorder.elapsed(),
            Self::Remote(remote) => remote.started.elapsed(),
        }
    }

    pub fn samples_so_far(&self) -> u64 {
        match self {
            Self::Direct(recorder, _) => recorder.samples_so_far(),
            Self::Remote(remote) => remote.status.samples,
        }
    }

    /// Does what is due, and then sleeps until more is, one of `others` is readable, or `longest` has passed.
    pub fn work(&mut self, others: &[BorrowedFd<'_>], longest: Duration) -> Result<()> {
        match self {
            Self::Direct(recorder, _) => recorder.work(others, longest),
            Self::Remote(remote) => remote.work(others, longest),
        }
    }

    /// All since the start or the last cut. The recording goes on.
    pub fn snapshot(&mut self) -> Result<Pending> {
        Ok(match self {
            Self::Direct(recorder, names) => names.pending(recorder.snapshot()?),
            Self::Remote(remote) => {
                Pending::Named(remote.agent.profile(&Request::Fetch { run: remote.status.id })?.into())
            }
        })
    }

    /// As `snapshot`, and the recording then counts from zero again. `None` if the agent has just ended
    /// the run, so that `finish` has the rest.
    pub fn cut(&mut self) -> Result<Option<Pending>> {
        Ok(match self {
            Self::Direct(recorder, names) => Some(names.pending(recorder.cut()?)),
            Self::Remote(remote) => match remote.agent.profile(&Request::Cut { run: remote.status.id }) {
                Err(error) if error.downcast_ref::<Refusal>().is_some_and(|why| why.code == Code::Ended) => None,
                profile => Some(Pending::Named(profile?.into())),
            },
        })
    }

    pub fn finish(self) -> Result<Profile> {
        match self {
            Self::Direct(mut recorder, names) => {
                // Another thread may have the names for a while.
                recorder.end();
                recorder.finish(&mut names.lock())
            }
            Self::Remote(mut remote) => remote.agent.stop_and_fetch(remote.status.id),
        }
    }
}

impl Remote {
    fn work(&mut self, others: &[BorrowedFd<'_>], longest: Duration) -> Result<()> {
        if Instant::now() >= self.next_status {
            self.next_status = Instant::now() + STATUS_EVERY;
            self.status = self.agent.ask(&Request::Status { run: self.status.id })?;
        }
        if let Some(failure) = &self.status.failure {
            bail!("{failure}");
        }
        ensure!(
            !self.is_open_ended || self.status.ended_by != Some(Ending::MaxDuration),
            "the agent's limit for one run is {} s",
            self.agent.greeting.max_duration
        );
        ensure!(self.status.ended_by != Some(Ending::Stop), "the run was stopped in the agent");
        Ok(wait_for_any(others.iter().copied(), Some(longest.min(STATUS_EVERY)))?)
    }
}
