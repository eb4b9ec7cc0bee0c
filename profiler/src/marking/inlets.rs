//! The sockets that records come in on: the main process's, and one for each child that joins.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use nix::sys::socket::{getsockopt, sockopt};
use sampler_system::ids::Pid;
use sampler_system::procfs;
use sampler_system::readiness::is_readable;
use serde::Deserialize;

use super::Collector;

const LONGEST_LINE_BYTES: usize = 16 << 20;
/// From one socket at a time, so that a flood of records holds up no samples.
const CHUNK_BYTES: usize = 64 << 10;
/// More than a socket holds.
const CHUNKS_TO_DRAIN: usize = 256;
const MOST_CHILDREN: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Save,
    Stop,
    /// The main process has ended, called exec or closed the socket, and did not stop the run.
    #[serde(skip)]
    HungUp,
}

struct Inlet {
    stream: UnixStream,
    pid: u32,
    /// The start of a line.
    rest: Vec<u8>,
}

pub struct Inlets {
    main: Inlet,
    listener: UnixListener,
    children: Vec<Inlet>,
}

impl Inlet {
    /// Reads one chunk, which must be there. False at the end.
    fn read(&mut self, mut take_line: impl FnMut(&[u8])) -> bool {
        let mut chunk = [0; CHUNK_BYTES];
        let Ok(length @ 1..) = self.stream.read(&mut chunk) else { return false };
        for part in chunk[..length].split_inclusive(|&byte| byte == b'\n') {
            // The rest of an overlong line does not parse as JSON, and is then reported as damaged.
            self.rest.extend(if self.rest.len() < LONGEST_LINE_BYTES { part } else { &[] });
            if part.ends_with(b"\n") {
                take_line(&self.rest);
                self.rest.clear();
            }
        }
        true
    }
}

impl Inlets {
    /// Children find the run by `name`, an abstract address.
    pub fn new(stream: UnixStream, pid: Pid, name: &str) -> io::Result<Self> {
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self { main: Inlet { stream, pid: pid.0, rest: Vec::new() }, listener, children: Vec::new() })
    }

    pub fn main(&self) -> &UnixStream {
        &self.main.stream
    }

    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let inlets = self.children.iter().chain([&self.main]);
        inlets.map(|inlet| inlet.stream.as_fd()).chain([self.listener.as_fd()]).collect()
    }

    /// Takes what has come. Before a command, that is all that was written before it.
    pub fn read(&mut self, collector: &mut Collector) -> Option<Command> {
        let (mut command, pid) = (None, self.main.pid);
        let take_line = |line: &[u8]| match line.first() {
            Some(b'"') => command = serde_json::from_slice(line).ok(),
            _ => collector.add_batch(line, pid, true),
        };
        if is_readable(&self.main.stream) && !self.main.read(take_line) {
            command = Some(Command::HungUp);
        }
        self.accept();
        let chunks = if command.is_some() { CHUNKS_TO_DRAIN } else { 1 };
        self.children.retain_mut(|child| {
            let pid = child.pid;
            for _ in 0..chunks {
                if !is_readable(&child.stream) {
                    break;
                }
                if !child.read(|line| collector.add_batch(line, pid, false)) {
                    return false;
                }
            }
            true
        });
        command
    }

    /// Anyone can find the address, so a caller must be of the same user, or a descendant.
    fn accept(&mut self) {
        let (main, own_user) = (Pid(self.main.pid), nix::unistd::geteuid().as_raw());
        for stream in self.listener.incoming().take(MOST_CHILDREN).map_while(Result::ok) {
            let Ok(peer) = getsockopt(&stream, sockopt::PeerCredentials) else { continue };
            let pid = peer.pid().cast_unsigned();
            let mut ancestors = std::iter::successors(Some(Pid(pid)), |&pid| procfs::parent(pid)).take(256);
            if self.children.len() < MOST_CHILDREN && (peer.uid() == own_user || ancestors.any(|pid| pid == main)) {
                self.children.push(Inlet { stream, pid, rest: Vec::new() });
            }
        }
    }
}
