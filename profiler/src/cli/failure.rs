//! An error, with the exit status that goes with it.

use std::fmt;
use std::process::ExitCode;

use sampler_formats::text::printable;

/// Why the command failed. It displays as one line that names the cause and the remedy.
#[derive(Debug)]
pub struct Failure {
    status: u8,
    message: String,
}

impl Failure {
    pub(super) fn new(status: u8, message: impl fmt::Display) -> Self {
        Self { status, message: printable(&message.to_string()).into_owned() }
    }

    pub(super) fn usage(message: impl fmt::Display) -> Self {
        Self::new(2, message)
    }

    /// `remedy` takes the place of clap's own closing lines.
    pub(super) fn from_clap(error: &clap::Error, remedy: &str) -> Self {
        let text = error.to_string();
        let lines = (text.trim_start_matches("error: ").lines().map(str::trim))
            .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"))
            // What follows `--` is a command to record, so this tip would start the option as one.
            .filter(|line| !line.is_empty() && !line.starts_with("tip: to pass"));
        let cause = lines.collect::<Vec<_>>().join(" ").replace(" tip: ", "; ");
        Self::usage(format_args!("{cause}; {remedy}"))
    }

    /// 2 for wrong usage, 126 or 127 for a command that could not be started, and otherwise 1.
    pub fn exit_code(&self) -> ExitCode {
        self.status.into()
    }
}

#[doc(hidden)]
impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::new(1, format_args!("{error:#}"))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
