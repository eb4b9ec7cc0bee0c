//! Answers one caller's requests, in order, on a thread of its own.

use std::io::{BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use super::limits::LONGEST_REQUEST_BYTES;
use super::peer::Peer;
use super::protocol::{Code, Greeting, PROTOCOL, Refusal, Reply, Request, StartRequest, Status};
use super::run::{Recording, Run};
use super::server::{Audience, Server};
use super::worker::{Assignment, Command};
use super::{describe_process, wire, yama};

/// A caller that takes nothing of a reply for this long is dropped.
const WRITE_PATIENCE: Duration = Duration::from_secs(30);

struct Connection<'a> {
    server: &'a Server,
    peer: Peer,
    /// The runs that end with it.
    tied: Vec<u64>,
}

pub fn refuse(stream: &UnixStream, refusal: Refusal) {
    let _ = wire::send(stream, &Reply { error: Some(refusal), ..Reply::default() }, &[]);
}

pub fn serve(server: &Server, stream: &UnixStream) {
    let _ = stream.set_write_timeout(Some(WRITE_PATIENCE));
    let mut connection = match Peer::of(stream) {
        Ok(peer) if peer.is_privileged || server.audience == Audience::Everyone => {
            Connection { server, peer, tied: Vec::new() }
        }
        Ok(_) => return refuse(stream, Code::Denied.because("this recorder is another user's")),
        Err(error) => return refuse(stream, Code::Denied.because(error)),
    };
    let mut requests = BufReader::new(stream);
    loop {
        let request = match wire::read_line(&mut requests, LONGEST_REQUEST_BYTES) {
            Ok(line) if line.trim_ascii().is_empty() => continue,
            Ok(line) => Request::parse(&line),
            Err(error) if error.kind() == ErrorKind::QuotaExceeded => {
                let most = LONGEST_REQUEST_BYTES >> 10;
                let message = format!("the request is above the agent's limit of {most} KiB; give fewer tags or words");
                return refuse(stream, Code::Limit.because(message));
            }
            Err(_) => return,
        };
        let sent = match request.and_then(|request| connection.answer(request)) {
            Ok((reply, None)) => wire::send(stream, &reply, &[]),
            Ok((reply, Some((run, recording)))) => {
                wire::send(stream, &Reply { bytes: Some(recording.len() as u64), ..reply }, &recording).map(|()| {
                    let mut progress = run.progress();
                    progress.is_fetched |= progress.result.as_ref().is_some_and(|last| Arc::ptr_eq(last, &recording));
                })
            }
            Err(refusal) => wire::send(stream, &Reply { error: Some(refusal), ..Reply::default() }, &[]),
        };
        if sent.is_err() {
            return;
        }
    }
}

fn about(status: Status) -> Reply {
    Reply { run: Some(status), ..Reply::default() }
}

type Answer = (Reply, Option<(Arc<Run>, Recording)>);

impl Connection<'_> {
    fn answer(&mut self, request: Request) -> Result<Answer, Refusal> {
        let reply = match request {
            Request::Hello {} => {
                let (version, longest) = (env!("CARGO_PKG_VERSION").to_owned(), self.server.limits.longest_duration);
                let greeting = Greeting { protocol: PROTOCOL, version, max_duration: longest.as_secs_f64() };
                Reply { agent: Some(greeting), ..Reply::default() }
            }
            Request::List {} => Reply { runs: Some(self.server.runs().list(&self.peer)), ..Reply::default() },
            Request::Start(start_request) => about(self.start(*start_request)?),
            Request::Status { run } => about(self.find(run)?.progress().status.clone()),
            Request::Forget { run } => {
                self.find(run)?;
                self.server.runs().forget(run);
                Reply::default()
            }
            Request::Launched { run } => return self.command(run, Command::Launched),
            Request::Pause { run } => return self.command(run, Command::Pause),
            Request::Resume { run } => return self.command(run, Command::Resume),
            Request::Stop { run } => return self.command(run, Command::Stop),
            Request::Fetch { run } => return self.command(run, Command::Read),
            Request::Cut { run } => return self.command(run, Command::Cut),
        };
        Ok((reply, None))
    }

    fn find(&self, id: u64) -> Result<Arc<Run>, Refusal> {
        self.server.runs().find(id, &self.peer)
    }

    fn command(&self, id: u64, command: Command) -> Result<Answer, Refusal> {
        let run = self.find(id)?;
        let recording = match (run.command(command)?, command) {
            (Some(answer), _) => answer,
            (None, Command::Stop | Command::Launched) => None,
            (None, Command::Read) => Some(run.result()?),
            (None, _) => return Err(Code::Ended.because(format_args!("run {id} has ended; fetch its result"))),
        };
        let status = run.progress().status.clone();
        Ok((about(status), recording.map(|recording| (run, recording))))
    }

    fn start(&mut self, mut start_request: StartRequest) -> Result<Status, Refusal> {
        let (server, peer, user) = (self.server, self.peer.clone(), self.peer.owner.user);
        server.runs().count_start(user, &server.limits)?;
        if !server.limits.ignores_yama {
            yama::check(&peer)?;
        }
        let duration = server.limits.duration_of(&start_request)?;
        let (pids, handles): (Vec<_>, Vec<_>) = peer.targets(&start_request)?.into_iter().unzip();
        if start_request.description.is_empty() {
            let names = start_request.pids.iter().zip(&pids).map(|(&id, &pid)| describe_process(id, pid));
            start_request.description = names.collect::<Vec<_>>().join(", ");
        }
        let (is_tied, targets) = (start_request.tied, pids.iter().map(|pid| pid.0).collect());
        let assignment = Assignment {
            start_request,
            peer,
            targets,
            duration,
            limits: server.limits,
            debug_dirs: server.debug_dirs.clone(),
        };
        let (id, run) = {
            let mut runs = server.runs();
            let id = runs.admit(user, &server.limits)?;
            let id = if let Audience::OneRun(chosen) = server.audience { chosen } else { id };
            let run = Run::start(id, assignment, handles).map_err(|error| {
                Code::Failed.because(format_args!("the agent cannot start a recorder ({error}); try again later"))
            })?;
            runs.insert(id, run.clone());
            (id, run)
        };
        let status = run.wait_for_start().inspect_err(|_| server.runs().forget(id))?;
        self.tied.extend(is_tied.then_some(id));
        server.log.status(format_args!("Run {id} for uid {user}: {:.200}", status.description));
        Ok(status)
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        self.tied.iter().for_each(|&id| self.server.runs().forget(id));
    }
}
