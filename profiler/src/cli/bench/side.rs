//! One of the commands that are measured, and the runs made of it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::spread::Spread;
use crate::cli::Failure;
use crate::cli::command::Launch;

pub const SHELL: [&str; 2] = ["/bin/sh", "-c"];

pub struct Side {
    /// `base` or `new`, which is also its folder. Empty for a command on its own.
    pub name: &'static str,
    /// The command as the user gave it.
    pub text: String,
    pub launch: Launch,
    pub files: Vec<PathBuf>,
    pub spread: Spread,
}

impl Side {
    pub fn alone(words: &[OsString]) -> Result<Self, Failure> {
        if words.is_empty() {
            return Err(Failure::usage("nothing to run; give `-- COMMAND`, or --base 'COMMAND' and --new 'COMMAND'"));
        }
        Self::new("", &words.join(OsStr::new(" ")), words.to_vec())
    }

    /// Even a simple command goes through the shell, so that both sides pay the same for it.
    pub fn in_shell(name: &'static str, text: &OsStr) -> Result<Self, Failure> {
        if text.as_encoded_bytes().trim_ascii().is_empty() {
            return Err(Failure::usage(format_args!("--{name} is empty; give it a shell command")));
        }
        Self::new(name, text, SHELL.map(OsString::from).into_iter().chain([text.to_owned()]).collect())
    }

    fn new(name: &'static str, text: &OsStr, words: Vec<OsString>) -> Result<Self, Failure> {
        let text = text.to_string_lossy().into_owned();
        Ok(Self { name, text, launch: Launch::find(words)?, files: Vec::new(), spread: Spread::default() })
    }

    pub fn is_in_shell(&self) -> bool {
        !self.name.is_empty()
    }

    /// The name of its program, as far as that can be told.
    pub fn subject(&self) -> String {
        let program = self.text.split_whitespace().find(|word| !word.contains('=')).filter(|_| self.is_in_shell());
        let name = program.and_then(|program| Path::new(program).file_name());
        name.unwrap_or(self.launch.name()).to_string_lossy().into_owned()
    }

    /// Such as `base run 2 of 5`.
    pub fn title(&self, kind: &str, number: u32, count: u32) -> String {
        format!("{} {kind} {number} of {count}", self.name).trim_start().to_owned()
    }
}
