//! Why a sample can fall short, and what the user can do about it.

const GRANT_PTRACE: &str = "grant CAP_SYS_PTRACE, which reading another user's process takes";

/// Why a stack did not reach its root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Truncation {
    TooDeep,
    KernelTooDeep,
    NoUnwindData,
    WrongUnwindData,
    RegisterUnknown,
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
    /// With the remedy for the runtime that generated it.
    GeneratedCode(&'static str),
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
            Self::RegisterUnknown => (
                "a frame that is found through a register whose value is not known",
                "under --backend ptrace, which sees few registers of a blocked thread, record with eBPF instead",
            ),
            Self::UnknownCode => ("code in no known mapping", PASSING),
            Self::StackNotCopied => (
                "stack beyond the copy",
                "none is needed while these are few; --backend perf copies 64 KiB, so for deeper stacks use ptrace, or eBPF with sudo",
            ),
            Self::ReaderBehind => ("the profiler fell behind", "lower --frequency"),
            Self::CodeReplaced => ("code replaced during the walk", PASSING),
            Self::Not64Bit => ("32-bit code", "use a 64-bit build"),
            Self::PythonUnreadable => ("Python frame in mid-change", PASSING),
            Self::PythonNotFound => ("Python frames not found", PASSING),
            Self::WaitNotWalked => ("the wait ended while the profiler was behind", PASSING),
            Self::UserStackMissed => ("the thread moved on before its user stack could be read", PASSING),
            Self::GeneratedCode(remedy) => ("generated code that leads to no caller", remedy),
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
pub enum Unsymbolized {
    Stripped,
    Unreadable,
    NoJitMap(&'static str),
    NotInJitMap,
    JitMapHidden,
    NotElf(&'static str),
    KernelHidden,
}

impl Unsymbolized {
    /// The reason and the remedy.
    pub fn explain(self) -> (&'static str, &'static str) {
        match self {
            Self::Stripped => ("no symbol", "install its debug package, or use --debug-dir or DEBUGINFOD_URLS"),
            Self::Unreadable => ("unreadable file", "see the warning about it"),
            Self::NoJitMap(remedy) => ("generated code with no perf map or jitdump", remedy),
            Self::NotInJitMap => (
                "generated code with no map entry",
                "the runtime left it out, or had not written it yet; record until the program ends, or have it write /tmp/perf-PID.map anew",
            ),
            Self::JitMapHidden => ("generated code that may not be read", GRANT_PTRACE),
            Self::NotElf(remedy) => ("code in a file that is not ELF", remedy),
            Self::KernelHidden => {
                ("no kernel symbol", "none is needed while these are few: the code was since unloaded")
            }
        }
    }
}
