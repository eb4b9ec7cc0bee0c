//! A connection to the agent.

use std::io::{self, BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use sampler_formats::read::read_bytes;
use sampler_profile::Profile;

use super::protocol::{Greeting, Reply, Request, StartRequest, Status};
use super::wire;

const DEFAULT_SOCKET: &str = "/run/sampler.sock";
const GREETING_PATIENCE: Duration = Duration::from_secs(10);
/// Longer than the agent waits for a worker, since the agent can say more about the cause.
const PATIENCE: Duration = Duration::from_secs(630);

pub fn socket_path() -> PathBuf {
    std::env::var_os("SAMPLER_SOCKET").filter(|path| !path.is_empty()).unwrap_or(DEFAULT_SOCKET.into()).into()
}

/// Where the agent refuses, the error is a [`Refusal`](super::protocol::Refusal).
pub struct Client {
    stream: BufReader<UnixStream>,
    pub greeting: Greeting,
}

impl Client {
    /// `None` if no agent listens.
    pub fn find() -> Result<Option<Self>> {
        let path = socket_path();
        match UnixStream::connect(&path) {
            Ok(stream) => Self::over(stream).map(Some),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => Ok(None),
            Err(error) => Err(error)
                .with_context(|| format!("cannot reach the agent at {}; check SAMPLER_SOCKET", path.display())),
        }
    }

    pub fn over(stream: UnixStream) -> Result<Self> {
        stream.set_read_timeout(Some(GREETING_PATIENCE))?;
        let mut stream = BufReader::new(stream);
        let greeting = exchange(&mut stream, &Request::Hello {})?.agent.context(NO_AGENT)?;
        stream.get_ref().set_read_timeout(Some(PATIENCE))?;
        Ok(Self { stream, greeting })
    }

    /// For a request whose reply is a run's status.
    pub fn ask(&mut self, request: &Request) -> Result<Status> {
        exchange(&mut self.stream, request)?.run.context(NO_AGENT)
    }

    /// Returns once samples are flowing.
    pub fn start(&mut self, start_request: StartRequest) -> Result<Status> {
        self.ask(&Request::Start(start_request.into()))
    }

    pub fn list(&mut self) -> Result<Vec<Status>> {
        exchange(&mut self.stream, &Request::List {})?.runs.context(NO_AGENT)
    }

    pub fn forget(&mut self, run: u64) -> Result<()> {
        exchange(&mut self.stream, &Request::Forget { run }).map(drop)
    }

    /// For `Fetch` and `Cut`.
    pub fn profile(&mut self, request: &Request) -> Result<Profile> {
        let length = exchange(&mut self.stream, request)?.bytes.context(NO_AGENT)?;
        let bytes = wire::read_payload(&mut self.stream, length).map_err(lost)?;
        read_bytes(bytes).context("cannot read the agent's recording")
    }

    /// Ends the run, unless it has ended, and gives all of it.
    pub fn stop_and_fetch(&mut self, run: u64) -> Result<Profile> {
        self.ask(&Request::Stop { run })?;
        self.profile(&Request::Fetch { run })
    }
}

const NO_AGENT: &str = "what answers on that socket is no sampler agent; check SAMPLER_SOCKET";

fn exchange(stream: &mut BufReader<UnixStream>, request: &Request) -> Result<Reply> {
    // If the agent has hung up, it has sent its reason first, so the reply is read in any case.
    let _ = wire::send(stream.get_ref(), request, &[]);
    let mut reply: Reply = wire::receive(stream).map_err(lost)?;
    reply.error.take().map_or(Ok(reply), |refusal| Err(refusal.into()))
}

fn lost(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::InvalidData => anyhow::anyhow!(NO_AGENT),
        _ => anyhow::anyhow!("the agent does not answer ({error}); see its log, and start it again"),
    }
}
