//! A running command, with all that it has started and the end of its output.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read};
use std::process::{Child, ExitStatus};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::getsid;
use sampler_system::ids::Pid;
use sampler_system::procfs::{self, Status};

const TAIL_BYTES: usize = 16 << 10;
/// For what is about to end by itself, such as a `tee` that the command wrote to.
const SETTLING: Duration = Duration::from_millis(500);
/// For a command to clean up after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);

/// The child leads a session. It is reaped last, so until then no stranger can have the session's id.
pub struct Job {
    child: Child,
    is_reaped: bool,
    tail: Arc<Mutex<Tail>>,
    reader: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Tail {
    bytes: VecDeque<u8>,
    is_cut: bool,
}

impl Job {
    pub fn new(child: Child) -> Self {
        Self { child, is_reaped: false, tail: Arc::default(), reader: None }
    }

    pub fn pid(&self) -> Pid {
        Pid(self.child.id())
    }

    pub fn collect(&mut self, mut output: PipeReader) -> io::Result<()> {
        let tail = self.tail.clone();
        let read = move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
                tail.bytes.extend(&buffer[..length]);
                let excess = tail.bytes.len().saturating_sub(TAIL_BYTES);
                tail.bytes.drain(..excess);
                tail.is_cut |= excess > 0;
            }
        };
        self.reader = Some(thread::Builder::new().spawn(read)?);
        Ok(())
    }

    /// For a command that has ended. Also says whether it left processes behind, which are now ended.
    pub fn finish(&mut self) -> io::Result<(ExitStatus, bool)> {
        let left_some = !wait_until(SETTLING, || self.members().is_empty());
        if left_some {
            self.end_members();
        }
        self.is_reaped = true;
        Ok((self.child.wait()?, left_some))
    }

    /// The last lines that it wrote to either stream, after `...` if there were more.
    pub fn last_lines(&self) -> Vec<String> {
        // A daemon may keep the pipe open for ever.
        wait_until(SETTLING, || self.reader.as_ref().is_none_or(JoinHandle::is_finished));
        let mut tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        let mark = if tail.is_cut { "..." } else { "" };
        let text = format!("{mark}{}", String::from_utf8_lossy(tail.bytes.make_contiguous()));
        text.lines().map(|line| line.replace('\t', "    ")).collect()
    }

    /// The session's living processes. Some, such as `timeout`, leave the process group.
    fn members(&self) -> Vec<Pid> {
        let is_alive = |pid: &Pid| {
            Status::of(*pid).is_ok_and(|status| {
                status.field("Threads") != Some("1")
                    || status.field("State").is_some_and(|state| !state.starts_with('Z'))
            })
        };
        procfs::processes().filter(|&pid| getsid(Some(pid.into())) == Ok(self.pid().into())).filter(is_alive).collect()
    }

    fn end_members(&self) {
        let signal_all =
            |signal: Signal| self.members().into_iter().filter(|&pid| kill(pid.into(), signal).is_ok()).count();
        signal_all(Signal::SIGTERM);
        if !wait_until(GRACE, || self.members().is_empty()) {
            wait_until(GRACE, || signal_all(Signal::SIGKILL) == 0);
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !self.is_reaped {
            self.end_members();
            let _ = self.child.try_wait();
        }
    }
}

fn wait_until(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + patience;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(10));
    }
    true
}
