//! Runs Graphviz's `dot`.

use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use sampler_system::files::Caller;

const REMEDY: &str = "install Graphviz (`apt install graphviz`), or write a .dot file and draw it elsewhere";

/// Fails unless `dot` can draw.
pub fn check() -> io::Result<()> {
    draw(b"digraph {}").map(drop)
}

pub fn draw(source: &[u8]) -> io::Result<Vec<u8>> {
    let mut command = Command::new("dot");
    command.arg("-Tsvg").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // It parses names that the target chose, which is no work for root.
    sampler_system::capabilities::withhold_from(&mut command);
    if let Some(caller) = Caller::from_environment() {
        command.uid(caller.user.as_raw()).gid(caller.group.as_raw());
        command.envs(caller.account.map(|account| ("HOME", account.dir)));
    }
    let mut child = command.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => io::Error::other(format!("Graphviz's `dot` is not on PATH; {REMEDY}")),
        _ => io::Error::other(format!("Graphviz's `dot` does not start: {error}; {REMEDY}")),
    })?;
    let input = child.stdin.take();
    let output = std::thread::scope(|scope| {
        // If it stops reading, its status and message say why.
        scope.spawn(|| input.map(|mut input| input.write_all(source)));
        child.wait_with_output()
    })?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let message = String::from_utf8_lossy(&output.stderr);
    let cause = message.lines().next().unwrap_or("no message");
    Err(io::Error::other(format!("Graphviz's `dot` failed ({}): {cause:.200}; {REMEDY}", output.status)))
}
