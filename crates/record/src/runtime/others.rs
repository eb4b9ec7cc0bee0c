//! The runtimes that differ only in their remedies.

use super::JitRuntime;

pub const USE_ITS_OWN_PROFILER: &str = "none in sampler; if these are many, use the runtime's own profiler";

pub const DOT_NET: JitRuntime = JitRuntime {
    is_its_file: |name| name.starts_with("libcoreclr.so"),
    how_to_walk: USE_ITS_OWN_PROFILER,
    how_to_name: "start it with DOTNET_PerfMapEnabled=1, so that it writes a jitdump",
    frames: None,
};

pub const ERLANG: JitRuntime = JitRuntime {
    is_its_file: |name| name.starts_with("beam."),
    how_to_walk: "none, since an Erlang process has a stack of its own; erl +JPperf true shows the callers on it",
    how_to_name: "start erl with +JPperf true",
    frames: None,
};

pub const LUAJIT: JitRuntime = JitRuntime {
    is_its_file: |name| name.starts_with("luajit") || name.starts_with("libluajit"),
    how_to_walk: "sampler cannot leave LuaJIT's traces; luajit -joff gives whole native stacks, and -jp Lua's own",
    how_to_name: "use LuaJIT's own profiler, luajit -jp; only a build with LUAJIT_USE_PERFTOOLS names its traces",
    frames: None,
};

pub const NODE: JitRuntime = JitRuntime {
    is_its_file: |name| name == "node" || name.starts_with("libnode.so"),
    how_to_walk: USE_ITS_OWN_PROFILER,
    how_to_name: "start node with --perf-basic-prof",
    frames: None,
};

pub const PHP: JitRuntime = JitRuntime {
    is_its_file: |name| name.starts_with("php") || name.starts_with("opcache.so"),
    how_to_walk: "sampler cannot leave PHP's JIT code; -d opcache.jit=off gives whole native stacks",
    how_to_name: "start php with -d opcache.jit_debug=16, so that it writes a perf map",
    frames: None,
};

pub const PYPY: JitRuntime = JitRuntime {
    is_its_file: |name| name.starts_with("pypy") || name.starts_with("libpypy"),
    how_to_walk: "sampler cannot leave PyPy's JIT code; pypy --jit off gives whole native stacks",
    how_to_name: "none in sampler, since PyPy does not name its code for profilers",
    frames: None,
};
