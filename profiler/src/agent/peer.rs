//! Who is at the other end of a connection. The kernel says so; nothing that the caller sends counts.

use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, ensure};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::{Gid, geteuid};
use sampler_record::access::Owner;
use sampler_system::files::Caller;
use sampler_system::ids::Pid;
use sampler_system::pidfd::Pidfd;
use sampler_system::procfs::Status;
use serde::{Deserialize, Serialize};

use super::limits;
use super::namespace::{namespace_of, translate};
use super::protocol::{Code, Refusal, StartRequest};

#[derive(Clone, Serialize, Deserialize)]
pub struct Peer {
    pub pid: u32,
    pub owner: Owner,
    groups: Vec<u32>,
    pid_namespace: u64,
    /// It is the agent's equal, and so could record anything without it. Root in a container is not.
    pub is_privileged: bool,
}

impl Peer {
    pub fn of(stream: &UnixStream) -> Result<Self> {
        const GONE: &str = "the process that connected has ended or changed; connect again";
        let credentials = getsockopt(stream, sockopt::PeerCredentials)?;
        let (pid, user, group) = (Pid(credentials.pid().cast_unsigned()), credentials.uid(), credentials.gid());
        ensure!(pid.0 != 0, "the agent cannot see your PID namespace; run it in the host's");
        // Before Linux 6.5 the socket does not keep the process, so its ids are compared below.
        let handle = match getsockopt(stream, sockopt::PeerPidfd) {
            Err(nix::Error::ENOPROTOOPT) => Pidfd::open(pid).context(GONE)?,
            kept => kept.context(GONE)?.into(),
        };
        let (status, own) = (Status::of(pid).context(GONE)?, Status::of(Pid::own())?);
        let numbers = |name| status.field(name).unwrap_or_default().split_whitespace().filter_map(|id| id.parse().ok());
        ensure!(
            numbers("Uid").eq([user; 4]) && numbers("Gid").eq([group; 4]),
            "your real and effective ids differ, so the agent cannot tell who you are; connect as one user"
        );
        let namespaces = |pid| Ok::<_, std::io::Error>((namespace_of(pid, "user")?, namespace_of(pid, "pid")?));
        let (user_namespace, pid_namespace) = namespaces(pid).context(GONE)?;
        let (held, agents) =
            status.capabilities("CapPrm").zip(own.capabilities("CapPrm")).context("cannot read capabilities")?;
        ensure!(!handle.has_ended(), GONE);
        Ok(Self {
            pid: pid.0,
            owner: Owner { user, group, capabilities: held, user_namespace },
            groups: numbers("Groups").collect(),
            pid_namespace,
            is_privileged: user == geteuid().as_raw()
                && held & agents == agents
                && (user_namespace, pid_namespace) == namespaces(Pid::own())?,
        })
    }

    /// The user whose rights to files the worker takes.
    pub fn as_caller(&self) -> Caller {
        let groups = self.groups.iter().copied().map(Gid::from_raw).collect();
        Caller { user: self.owner.user.into(), group: self.owner.group.into(), groups, account: None }
    }

    /// Whether it may see and steer a run that `starter` began.
    pub fn may_use_runs_of(&self, starter: &Self) -> bool {
        let (own, other) = (&self.owner, &starter.owner);
        self.is_privileged
            || (!starter.is_privileged
                && (own.user, own.user_namespace, self.pid_namespace)
                    == (other.user, other.user_namespace, starter.pid_namespace)
                && own.capabilities & other.capabilities == other.capabilities)
    }

    /// The processes that a request names, each held so that its number cannot come to mean another.
    pub fn targets(&self, start_request: &StartRequest) -> Result<Vec<(Pid, Pidfd)>, Refusal> {
        Code::Malformed.unless(start_request.launch == start_request.pids.is_empty(), "give either pids or launch")?;
        Code::Limit.unless(
            start_request.pids.len() <= limits::MOST_PIDS,
            format_args!("the agent's limit is {} pids for one run; name their parent", limits::MOST_PIDS),
        )?;
        let namespace = start_request.pid_namespace.unwrap_or(self.pid_namespace);
        Code::Denied.unless(
            namespace == self.pid_namespace || namespace_of(Pid::own(), "pid").ok() == Some(self.pid_namespace),
            "from a container, the agent records only in your own PID namespace; ask from the host",
        )?;
        let named = start_request.pids.iter().map(|&id| translate(namespace, id));
        let hold = |pid: Result<Pid>| {
            let pid = pid.map_err(|error| Code::Failed.because(error))?;
            let gone = || Code::Failed.because(format_args!("no such process: pid {pid} has ended"));
            let handle = Pidfd::open(pid).map_err(|_| gone())?;
            if !self.is_privileged {
                self.owner.check(pid).map_err(|error| Code::Denied.because(error))?;
            }
            if handle.has_ended() { Err(gone()) } else { Ok((pid, handle)) }
        };
        named.chain(start_request.launch.then_some(Ok(Pid(self.pid)))).map(hold).collect()
    }
}
