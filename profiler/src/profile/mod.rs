//! A finished, symbolized profile. Nothing from here on needs privilege or knows of eBPF.

mod file_labels;
pub mod health;
pub mod totals;
pub mod view;

use health::Health;

pub struct Profile {
    pub run: Run,
    pub health: Health,
    pub functions: Vec<Function>,
    pub locations: Vec<Location>,
    pub stacks: Vec<Stack>,
    pub threads: Vec<Thread>,
    pub tallies: Vec<Tally>,
}

pub struct Run {
    pub event: String,
    pub duration_seconds: f64,
    /// The CPU time that the targets used meanwhile.
    pub cpu_seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    Native,
    Python,
    Kernel,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: String,
    /// The source file, or empty.
    pub file: String,
    /// The path of the program or library, or empty for Python code.
    pub module: String,
    pub language: Language,
    /// Part of the interpreter's evaluation loop or call machinery.
    pub is_plumbing: bool,
}

impl Function {
    pub fn module_name(&self) -> &str {
        self.module.rsplit('/').next().unwrap_or_default()
    }
}

/// One frame of a real stack.
pub struct Location {
    /// For native code, where in its file execution goes on.
    pub address: u64,
    /// The function and those inlined into it, outermost first. Empty for a frame to leave out.
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    /// An index into [`Profile::functions`].
    pub function: u32,
    /// 0 where it is not known.
    pub number: u32,
}

pub struct Stack {
    /// Indexes into [`Profile::locations`], root first.
    pub locations: Vec<u32>,
    pub native_truncated: bool,
    pub python_truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub process_name: String,
    pub name: String,
}

/// All the samples of one thread with one stack.
pub struct Tally {
    pub thread: u32,
    pub stack: u32,
    pub samples: u64,
    /// The sum of their periods, in the event's own unit.
    pub weight: u64,
}
