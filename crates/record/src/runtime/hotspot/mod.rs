//! HotSpot, the usual Java virtual machine.
//!
//! Its interpreter calls by pushing an address and jumping, and its frames may begin below where
//! the caller's stack ended. A compiled method has no way out that it has not yet taken, so a
//! thread's main loop leads to no `ret`. Only the interpreter is sure to keep frame pointers, so following
//! them would skip the compiled methods in between.

#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "x86_64")]
use self::x86_64::Frames;
use super::JitRuntime;
use super::others::USE_ITS_OWN_PROFILER;

pub const RUNTIME: JitRuntime = JitRuntime {
    is_its_file: |name| name.starts_with("libjvm.so"),
    how_to_walk: USE_ITS_OWN_PROFILER,
    how_to_name: "run `jcmd PID Compiler.perfmap` before the recording ends",
    frames: Some(&Frames),
};
