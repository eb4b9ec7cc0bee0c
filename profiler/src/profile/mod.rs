//! A finished, symbolized profile. Nothing from here on needs privilege or knows of eBPF.

pub mod columns;
mod file_labels;
pub mod health;
pub mod totals;
pub mod view;

use health::Health;

#[derive(Default)]
pub struct Profile {
    pub run: Run,
    pub health: Health,
    /// The first is the one to show where there is room for one.
    pub events: Vec<Event>,
    pub functions: Vec<Function>,
    pub locations: Vec<Location>,
    pub stacks: Vec<Stack>,
    pub threads: Vec<Thread>,
    pub tallies: Vec<Tally>,
}

#[derive(Default)]
pub struct Run {
    pub duration_seconds: f64,
    /// The CPU time that the targets used meanwhile.
    pub cpu_seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub name: String,
    pub role: Role,
}

/// What an event measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Cycles,
    Instructions,
    CpuTime,
    /// Time off the CPU, alone or with the time on it.
    Elapsed,
    Other,
}

impl Event {
    pub fn is_called(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    /// The unit of its weights.
    pub fn unit(&self) -> &'static str {
        if self.is_time() { "nanoseconds" } else { "count" }
    }

    pub fn is_time(&self) -> bool {
        matches!(self.role, Role::CpuTime | Role::Elapsed)
    }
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

/// All the samples of one event and thread with one stack.
pub struct Tally {
    pub event: u32,
    pub thread: u32,
    pub stack: u32,
    pub samples: u64,
    /// The sum of their periods, in the event's own unit.
    pub weight: u64,
}
