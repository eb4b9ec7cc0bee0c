//! Counts a command's instructions with valgrind, and makes one profile of all its processes.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use sampler_formats::read::read_file;
use sampler_profile::{Profile, Run, merge};
use sampler_system::files::Caller;

use super::runner::Runner;
use super::side::{SHELL, Side};
use crate::cli::Failure;
use crate::cli::command::Launch;

const OPTIONS: [&str; 8] = [
    "--tool=callgrind",
    "--quiet",
    "--vgdb=no",
    "--trace-children=yes",
    "--separate-callers=128",
    // With this option valgrind schedules threads in a fixed order, so the counts repeat.
    "--fair-sched=try",
    // A child starts with a copy of its parent's counts, unless they have just been written out.
    "--dump-before=fork",
    "--dump-before=_Fork",
];
/// Seeds that would otherwise differ in each run, and the counts with them.
const FIXED_SEEDS: [(&str, &str); 2] = [("PYTHONHASHSEED", "0"), ("PERL_HASH_SEED", "0")];

pub struct Callgrind {
    valgrind: Launch,
}

impl Callgrind {
    pub fn find() -> Result<Self, Failure> {
        let missing = "--engine callgrind needs valgrind, which is not on the PATH; \
                       install it with `sudo apt install valgrind` or `sudo dnf install valgrind`";
        Ok(Self { valgrind: Launch::find(vec!["valgrind".into()]).map_err(|_| Failure::new(1, missing))? })
    }

    pub fn count(&self, runner: &mut Runner, side: &Side, facts: Run, title: &str) -> Result<Profile, Failure> {
        let user = runner.user.clone();
        let folder = Caller::with_rights_of(user.as_ref(), || tempfile::Builder::new().prefix("sampler-").tempdir())
            .context("cannot make a temporary folder; set TMPDIR to a folder that you may write")?;
        let options = OPTIONS.map(OsString::from).into_iter().chain([output_option(folder.path()), "--".into()]);
        let seeds: Vec<_> = FIXED_SEEDS.into_iter().filter(|(name, _)| env::var_os(name).is_none()).collect();
        let started_unix_ns = jiff::Timestamp::now().as_nanosecond() as i64;
        let time = runner.run(&side.launch.run_by(&self.valgrind, options), &seeds, title);
        let parts = Caller::with_rights_of(user.as_ref(), || {
            let parts = time.map(|time| (time, read_parts(folder.path())));
            drop(folder);
            Ok(parts)
        });
        let (time, parts) = parts.context("cannot take the calling user's rights")??;
        let (mut parts, unfinished) = parts.with_context(|| format!("cannot read valgrind's counts of {title}"))?;
        if unfinished > 0 {
            runner.warn_once("a process was killed before valgrind could write its counts, so they are missing");
        }
        // The shell's work depends on how the command is spelled. A command of builtins has no other.
        let is_shell = |part: &Profile| side.is_in_shell() && is_shell_of(&part.run.target, &side.text);
        if !parts.iter().all(is_shell) {
            parts.retain(|part| !is_shell(part));
        }
        let profile = merge(parts)?;
        let recorder = format!("{} with {}", facts.recorder, profile.run.recorder);
        let duration_seconds = time.as_secs_f64();
        let run = Run { started_unix_ns, duration_seconds, is_whole_command: true, recorder, ..facts };
        Ok(Profile { run, ..profile })
    }
}

/// One file for each process. Valgrind expands `%`, also in the folder's name.
fn output_option(folder: &Path) -> OsString {
    let pieces: Vec<_> = folder.as_os_str().as_bytes().split(|&byte| byte == b'%').collect();
    OsString::from_vec([b"--callgrind-out-file=", &pieces.join(&b"%%"[..])[..], b"/%p"].concat())
}

/// Also gives the number of processes that wrote nothing.
fn read_parts(folder: &Path) -> Result<(Vec<Profile>, usize)> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<PathBuf>>>()?;
    paths.sort();
    let unfinished = paths.extract_if(.., |path| path.metadata().is_ok_and(|file| file.len() == 0)).count();
    ensure!(!paths.is_empty(), "it wrote none; check that `valgrind --tool=callgrind true` works");
    // Chains that stop short are marked as truncated, and are still true stacks.
    let read = |path: &PathBuf| Ok(Profile { call_graph: None, ..read_file(path, &mut Vec::new())? });
    Ok((paths.iter().map(read).collect::<Result<_>>()?, unfinished))
}

/// Valgrind's header joins a command line's words with spaces, and escapes line ends.
fn is_shell_of(command_line: &str, text: &str) -> bool {
    let text = text.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r");
    command_line == format!("{} {text}", SHELL.join(" ")).trim_ascii()
}
