//! One of the commands that are measured, and the runs made of it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::spread::Spread;
use crate::cli::Failure;
use crate::cli::command::Launch;
use crate::command_line::{shell_without_arguments, without_arguments};

pub const SHELL: [&str; 2] = ["/bin/sh", "-c"];

pub struct Side {
    /// `base` or `new`, which is also its folder. Empty for a command on its own.
    pub name: &'static str,
    /// The command as the user gave it.
    pub text: String,
    /// The command as its recordings name it.
    pub description: String,
    pub launch: Launch,
    pub files: Vec<PathBuf>,
    pub spread: Spread,
}

impl Side {
    pub fn alone(words: &[OsString], keeps_arguments: bool) -> Result<Self, Failure> {
        if words.is_empty() {
            return Err(Failure::usage("nothing to run; give `-- COMMAND`, or --base 'COMMAND' and --new 'COMMAND'"));
        }
        let texts: Vec<_> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let shortened = (!keeps_arguments).then(|| without_arguments(&texts).join(" "));
        Self::new("", texts.join(" "), shortened, words.to_vec())
    }

    /// Even a simple command goes through the shell, so that both sides pay the same for it.
    pub fn in_shell(name: &'static str, text: &OsStr, keeps_arguments: bool) -> Result<Self, Failure> {
        if text.as_encoded_bytes().trim_ascii().is_empty() {
            return Err(Failure::usage(format_args!("--{name} is empty; give it a shell command")));
        }
        let words = SHELL.map(OsString::from).into_iter().chain([text.to_owned()]).collect();
        let text = text.to_string_lossy().into_owned();
        let shortened = (!keeps_arguments).then(|| shell_without_arguments(&text));
        Self::new(name, text, shortened, words)
    }

    fn new(name: &'static str, text: String, shortened: Option<String>, words: Vec<OsString>) -> Result<Self, Failure> {
        let description = shortened.unwrap_or_else(|| text.clone());
        Ok(Self { name, text, description, launch: Launch::find(words)?, files: Vec::new(), spread: Spread::default() })
    }

    pub fn is_in_shell(&self) -> bool {
        !self.name.is_empty()
    }

    /// The name of its program, as far as that can be told.
    pub fn subject(&self) -> String {
        let command = shell_without_arguments(&self.text);
        let program = command.split(' ').next().filter(|_| self.is_in_shell());
        let name = program.and_then(|program| Path::new(program).file_name());
        name.unwrap_or(self.launch.name()).to_string_lossy().into_owned()
    }

    /// Such as `base run 2 of 5`.
    pub fn title(&self, kind: &str, number: u32, count: u32) -> String {
        format!("{} {kind} {number} of {count}", self.name).trim_start().to_owned()
    }
}
