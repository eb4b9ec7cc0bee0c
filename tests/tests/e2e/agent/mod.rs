//! The agent, used by two ordinary users, and `strobeclient`.

mod faults;
mod limits;
pub mod pytorch;
mod refusals;
mod runs;
mod shutdown;
mod strobeclient;
mod transparent;

use std::fs;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::process::Command;

use sampler_tests::{
    Build, Need, Outcome, Process, Scratch, Stacks, Test, run, sampler, target_source, text_of, tools,
};
use serde_json::Value;

use crate::fixtures::{assert_profile_of_split, recording_tests};

const PYTHON: &str = "/usr/bin/python3";

pub fn tests() -> Vec<Test> {
    let topics = [faults::tests, limits::tests, pytorch::tests, refusals::tests, runs::tests, strobeclient::tests];
    let tests = topics.into_iter().flat_map(|tests| tests()).chain(shutdown::tests()).chain(transparent::tests());
    recording_tests(tests.map(|test| test.needing(&[Need::Tool(PYTHON)])))
}

pub fn start_agent(scratch: &Scratch, options: &[&str]) -> Process {
    let agent = Process::spawn(sampler(scratch).arg("agent").args(options));
    agent.stderr_line("Listening on ");
    agent
}

/// Someone with a home in the scratch folder, and the two programs on their `PATH`.
pub struct User<'a> {
    scratch: &'a Scratch,
    pub id: u32,
    pub home: PathBuf,
}

impl<'a> User<'a> {
    pub fn first(scratch: &'a Scratch) -> Self {
        Self::new(scratch, 61001)
    }

    pub fn second(scratch: &'a Scratch) -> Self {
        Self::new(scratch, 61002)
    }

    pub fn root(scratch: &'a Scratch) -> Self {
        Self::new(scratch, 0)
    }

    fn new(scratch: &'a Scratch, id: u32) -> Self {
        // The originals may be in a private home folder.
        for name in ["sampler", "strobeclient"] {
            let (original, copy) = (tools::sampler_binary().with_file_name(name), scratch.folder("bin").join(name));
            if !copy.exists() {
                fs::hard_link(&original, &copy).or_else(|_| fs::copy(&original, &copy).map(drop)).unwrap();
            }
        }
        fs::copy(target_source("agent/caller.py"), scratch.join("bin/caller.py")).unwrap();
        let home = scratch.folder(format!("home{id}"));
        chown(&home, Some(id), Some(id)).unwrap();
        Self { scratch, id, home }
    }

    /// Runs a command line as this user, behind `wrapper`, which runs as root.
    pub fn command_under(&self, wrapper: &[&str], words: &[&str]) -> Command {
        let ids = [format!("--reuid={}", self.id), format!("--regid={}", self.id)];
        let words = [wrapper, &["setpriv", &ids[0], &ids[1], "--clear-groups"], words].concat();
        let (mut command, programs) = (self.scratch.command(words[0]), self.scratch.join("bin"));
        command.args(&words[1..]).current_dir(&self.home).env("HOME", &self.home).env_remove("XDG_STATE_HOME");
        command.env("PATH", format!("{}:/usr/bin:/bin", programs.display())).env("PYTHONPATH", programs);
        command.env_remove("SAMPLER_OUTPUT_DIR");
        command
    }

    pub fn command(&self, words: &[&str]) -> Command {
        self.command_under(&[], words)
    }

    #[track_caller]
    pub fn sampler(&self, arguments: &[&str]) -> Outcome {
        run(self.command(&["sampler"]).args(arguments))
    }

    #[track_caller]
    pub fn start(&self, program: &Path, arguments: &[&str]) -> Process {
        Process::ready(self.command(&[text_of(program)]).args(arguments))
    }

    #[track_caller]
    pub fn start_split(&self, arguments: &[&str]) -> Process {
        let program = Some(self.scratch.join("split")).filter(|program| program.exists());
        self.start(&program.unwrap_or_else(|| Build::new(self.scratch, "split.c").compile()), arguments)
    }

    /// A target that uses no CPU.
    #[track_caller]
    pub fn start_idle(&self) -> Process {
        Process::ready(&mut self.command(&["sh", "-c", "echo ready; read cue"]))
    }

    /// Python code that has `Caller` and `show`.
    pub fn script(&self, code: &str) -> Command {
        self.command(&[PYTHON, "-B", "-c", &format!("from caller import *\n{code}")])
    }

    /// The replies that a script shows.
    #[track_caller]
    pub fn replies(&self, code: &str) -> Vec<Value> {
        let outcome = run(&mut self.script(code)).expect_status(0);
        outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// `arguments` are those of `Caller.ask`.
    #[track_caller]
    pub fn ask(&self, arguments: &str) -> Value {
        self.replies(&format!("show(Caller().ask({arguments}))")).remove(0)
    }

    pub fn try_start_run(&self, target: &Process, options: &[&str]) -> Outcome {
        self.sampler(&[&["runs", "start", "--pid", &target.pid().to_string()], options].concat())
    }

    /// Gives the run's id.
    #[track_caller]
    pub fn start_run(&self, target: &Process, options: &[&str]) -> String {
        self.try_start_run(target, options).expect_status(0).stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn runs(&self) -> Vec<Value> {
        serde_json::from_str(&self.sampler(&["runs", "--json"]).expect_status(0).stdout).unwrap()
    }

    #[track_caller]
    pub fn fetch(&self, id: &str) -> Stacks {
        Stacks::parse(&self.sampler(&["runs", "fetch", id]).expect_status(0).stdout)
    }

    /// Requires that the agent still records for this user.
    #[track_caller]
    pub fn assert_served(&self) {
        let target = self.start_split(&[]);
        let outcome = self.sampler(&["-F", "999", "-d", "0.3", "--pid", &target.pid().to_string()]);
        assert_profile_of_split(&outcome.expect_status(0).stdout);
    }
}

#[track_caller]
fn assert_refused(reply: &Value, code: &str, cause: &str) {
    let message = reply["error"]["message"].as_str().unwrap_or_default();
    assert!(reply["error"]["code"] == code && message.contains(cause), "not {code} because of {cause:?}: {reply}");
}

/// The agent's children.
fn workers_of(agent: &Process) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{}/task", agent.pid())).unwrap().flatten();
    let lists: Vec<_> = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.iter().flat_map(|list| list.split_whitespace()).map(|pid| pid.parse().unwrap()).collect()
}
