//! Who holds a run between two calls: the agent, or else a detached agent for that run alone.
//!
//! The latter listens on an abstract socket named after the run, so it leaves no file behind.

use std::io;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;

use crate::agent::{Client, id_from_clock};
use crate::cli::agent::ONE_RUN;

/// Only someone who calls by hand comes for a result after its process has ended.
const KEEP_FOR: &str = "60s";
const NO_LIMIT: &str = "1e9";

fn address_of(id: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("sampler-run-{id}"))
}

pub fn find(id: u64) -> Result<Client> {
    // Any process can bind an abstract socket's name, so the peer's identity is checked.
    let is_own = |stream: &UnixStream| {
        getsockopt(stream, sockopt::PeerCredentials).is_ok_and(|listener| listener.uid() == geteuid().as_raw())
    };
    match UnixStream::connect_addr(&address_of(id)?).ok().filter(is_own) {
        Some(stream) => Client::over(stream),
        None => Client::find()?.with_context(|| {
            format!("you have no run {id}; give the id that `run` printed, with the same SAMPLER_OUTPUT_DIR")
        }),
    }
}

pub fn find_or_start() -> Result<Client> {
    Client::find()?.map_or_else(start, Ok)
}

fn start() -> Result<Client> {
    let mut attempts = (id_from_clock()..).take(100).map(|id| Ok((id, UnixListener::bind_addr(&address_of(id)?)?)));
    let (id, listener) = attempts.find_map(io::Result::ok).context("cannot make a socket; raise `ulimit -n`")?;
    // It ends when nobody is connected and it has no run, so this comes first.
    let stream = UnixStream::connect_addr(&address_of(id)?)?;
    Command::new(std::env::current_exe()?)
        .args(["agent", &format!("--{ONE_RUN}={id}"), "--keep-for", KEEP_FOR, "--max-duration", NO_LIMIT])
        .current_dir("/")
        .process_group(0)
        .stdin(OwnedFd::from(listener))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .context("cannot start the recorder")?;
    Client::over(stream)
}
