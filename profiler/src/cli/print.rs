//! What a command prints as its result.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use sampler_system::files::Destination;

/// A failed write is an error, but a reader that stops early is none.
pub fn print(contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let written = Destination::open(Path::new("-"), None).and_then(|output| output.write(contents));
    written.context("cannot write to standard output")
}
