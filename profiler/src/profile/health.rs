//! The account of every sample. The kernel counts those taken, and each must end up complete, truncated or lost.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// What the targets' use of the event should have given.
    pub expected: u64,
    pub taken: u64,
    pub complete: u64,
    pub truncated: u64,
    pub lost: u64,
    pub walked_in_kernel: u64,
    pub finished_on_host: u64,
    /// How often the kernel paused sampling because it was too frequent.
    pub throttled: u64,
    /// The same counts for each event that was sampled.
    pub events: Vec<EventHealth>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits: Option<WaitHealth>,
    pub truncations: Vec<Shortfall>,
    /// Samples with a frame that has no name.
    pub unnamed: Vec<Shortfall>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventHealth {
    pub name: String,
    pub expected: u64,
    pub taken: u64,
    pub lost: u64,
    pub throttled: u64,
    /// Below 100 when it took turns with other events on the CPU's counters.
    pub running_percent: f64,
    /// What its weights were multiplied by, to make up for the time that it did not run.
    pub scale: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitHealth {
    /// The times that a target's thread left a CPU.
    pub seen: u64,
    /// Waits whose time is missing.
    pub lost: u64,
}

/// Samples that fall short for one reason in one module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    pub reason: String,
    pub module: String,
    pub samples: u64,
    pub remedy: String,
}

const GRANT_PTRACE: &str = "grant CAP_SYS_PTRACE, which reading another user's process takes";

/// What generates a process's code, as far as remedies differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum JitRuntime {
    #[default]
    Unknown,
    DotNet,
    Erlang,
    Java,
    LuaJit,
    Node,
    Php,
    PyPy,
}

impl JitRuntime {
    fn how_to_walk(self) -> &'static str {
        match self {
            Self::Erlang => {
                "none, since an Erlang process has a stack of its own; erl +JPperf true shows the callers on it"
            }
            Self::LuaJit => {
                "sampler cannot leave LuaJIT's traces; luajit -joff gives whole native stacks, and -jp Lua's own"
            }
            Self::Php => "sampler cannot leave PHP's JIT code; -d opcache.jit=off gives whole native stacks",
            Self::PyPy => "sampler cannot leave PyPy's JIT code; pypy --jit off gives whole native stacks",
            Self::DotNet | Self::Java | Self::Node => {
                "none in sampler; if these are many, use the runtime's own profiler"
            }
            Self::Unknown => "turn on the runtime's frame pointers if it has that option, or use its own profiler",
        }
    }

    pub fn how_to_name(self) -> &'static str {
        match self {
            Self::DotNet => "start it with DOTNET_PerfMapEnabled=1, so that it writes a jitdump",
            Self::Erlang => "start erl with +JPperf true",
            Self::Java => "run `jcmd PID Compiler.perfmap` before the recording ends",
            Self::LuaJit => {
                "use LuaJIT's own profiler, luajit -jp; only a build with LUAJIT_USE_PERFTOOLS names its traces"
            }
            Self::Node => "start node with --perf-basic-prof",
            Self::Php => "start php with -d opcache.jit_debug=16, so that it writes a perf map",
            Self::PyPy => "none in sampler, since PyPy does not name its code for profilers",
            Self::Unknown => "if the runtime has an option to write /tmp/perf-PID.map or a jitdump, turn it on",
        }
    }
}

/// Why a stack did not reach its root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Truncation {
    TooDeep,
    KernelTooDeep,
    NoUnwindData,
    WrongUnwindData,
    UnknownCode,
    StackNotCopied,
    ReaderBehind,
    CodeReplaced,
    Not64Bit,
    PythonUnreadable,
    PythonNotFound,
    WaitNotWalked,
    UserStackMissed,
    Skid,
    GeneratedCode(JitRuntime),
    FramelessCode,
    MemoryForbidden,
    UnreadableFile,
    GoroutineLeft,
}

impl Truncation {
    /// The reason and the remedy.
    pub fn explain(self) -> (&'static str, &'static str) {
        const PASSING: &str = "none is needed while these are few";
        match self {
            Self::TooDeep => ("deeper than the depth limit", "raise --max-depth"),
            Self::KernelTooDeep => {
                ("kernel stack deeper than the kernel's limit", "raise kernel.perf_event_max_stack if it is below 127")
            }
            Self::NoUnwindData => {
                ("no unwind data", "build it with -fasynchronous-unwind-tables, or with frame pointers")
            }
            Self::WrongUnwindData => (
                "unwind data that leads nowhere",
                "report it to the library's authors; assembly needs true .cfi directives",
            ),
            Self::UnknownCode => ("code in no known mapping", PASSING),
            Self::StackNotCopied => (
                "stack beyond the copy",
                "none is needed while these are few: stacks are only copied in new or generated code",
            ),
            Self::ReaderBehind => ("the profiler fell behind", "lower --frequency"),
            Self::CodeReplaced => ("code replaced during the walk", PASSING),
            Self::Not64Bit => ("32-bit code", "use a 64-bit build"),
            Self::PythonUnreadable => ("Python frame in mid-change", PASSING),
            Self::PythonNotFound => ("Python frames not found", PASSING),
            Self::WaitNotWalked => ("the wait ended while the profiler was behind", PASSING),
            Self::UserStackMissed => ("the thread moved on before its user stack could be read", PASSING),
            Self::GeneratedCode(runtime) => ("generated code that leads to no caller", runtime.how_to_walk()),
            Self::FramelessCode => ("generated code with no frame of its own", PASSING),
            Self::MemoryForbidden => ("generated code that may not be read", GRANT_PTRACE),
            Self::UnreadableFile => ("unreadable file", "see the warning about it"),
            Self::GoroutineLeft => (
                "Go left the goroutine's stack to grow it or to preempt it",
                "none in sampler; Go's runtime/pprof shows which goroutine it was",
            ),
            Self::Skid => (
                "the event's callers had returned before the interrupt",
                "for whole stacks and a less exact leaf, sample an event that is not precise",
            ),
        }
    }
}

/// Why a frame has no name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Nameless {
    Stripped,
    Unreadable,
    NoJitMap(JitRuntime),
    NotInJitMap,
    JitMapHidden,
    NotElf(JitRuntime),
    KernelHidden,
}

impl Nameless {
    /// The reason and the remedy.
    pub fn explain(self) -> (&'static str, &'static str) {
        match self {
            Self::Stripped => ("no symbol", "install its debug package, or use --debug-dir or DEBUGINFOD_URLS"),
            Self::Unreadable => ("unreadable file", "see the warning about it"),
            Self::NoJitMap(runtime) => ("generated code with no perf map or jitdump", runtime.how_to_name()),
            Self::NotInJitMap => (
                "generated code with no map entry",
                "the runtime left it out, or had not written it yet; record until the program ends, or have it write /tmp/perf-PID.map anew",
            ),
            Self::JitMapHidden => ("generated code that may not be read", GRANT_PTRACE),
            Self::NotElf(runtime) => ("code in a file that is not ELF", runtime.how_to_name()),
            Self::KernelHidden => {
                ("no kernel symbol", "none is needed while these are few: the code was since unloaded")
            }
        }
    }
}
