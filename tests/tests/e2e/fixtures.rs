//! Targets and judgements that several topics share.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use sampler_tests::{Build, Need, Process, Scratch, Stacks, Test, sampler, target_source, text_of, tools};

/// Debian's `nobody` and `nogroup`.
pub const NOBODY: u32 = 65534;

/// The kernel's limit on `pid_max`. Every pid is below it.
pub const IMPOSSIBLE_PID: &str = "4194304";

/// Debian's package of libc's debug files.
pub const LIBC_DEBUG_FILES: Need =
    Need::Other("libc6-dbg", || Path::new("/var/lib/dpkg/info/libc6-dbg:amd64.list").exists());

/// Runs the rest of a command line as [`NOBODY`].
pub const AS_NOBODY: [&str; 4] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

/// Runs the rest of a command line on what looks like a kernel built without BTF.
pub const WITHOUT_BTF: [&str; 6] =
    ["unshare", "--mount", "sh", "-c", r#"mount -t tmpfs none /sys/kernel/btf && exec "$@""#, "sh"];

/// Adds what every recording of a compiled target needs.
pub fn recording_tests(tests: impl IntoIterator<Item = Test>) -> Vec<Test> {
    let needs = [Need::Root, Need::Tool("gcc")];
    tests.into_iter().map(|test| test.needing(&needs)).collect()
}

/// `sampler` behind a wrapper. It is a copy, since the original may be in a private home folder.
pub fn sampler_under(scratch: &Scratch, wrapper: &[&str]) -> Command {
    let copy = scratch.join("sampler");
    fs::copy(tools::sampler_binary(), &copy).expect("copy the binary");
    let mut command = scratch.command(wrapper[0]);
    command.args(&wrapper[1..]).arg(copy);
    command
}

/// `sampler` attaching to a target for a second, with no output chosen.
pub fn sampler_on(scratch: &Scratch, target: &Process) -> Command {
    let mut command = sampler(scratch);
    command.args(["-F", "999", "-d", "1", "-p", &target.pid().to_string()]);
    command
}

/// Requires that folded text is a profile of the 50:30:20 program, however short.
#[track_caller]
pub fn assert_profile_of_split(folded: &str) {
    Stacks::parse(folded).assert_share("run_split", 90.0..=100.0, |stack| stack.has("run_split"));
}

/// Starts a compiled target, and waits until it is ready.
#[track_caller]
pub fn start(scratch: &Scratch, program: &Path, arguments: &[&str]) -> Process {
    Process::ready(scratch.command(program).args(arguments))
}

/// Compiles a target with the default flags, and starts it.
#[track_caller]
pub fn start_source(scratch: &Scratch, source: &str, arguments: &[&str]) -> Process {
    start(scratch, &Build::new(scratch, source).compile(), arguments)
}

/// Starts the 50:30:20 program, running for ever.
#[track_caller]
pub fn start_split(scratch: &Scratch) -> Process {
    start_source(scratch, "split.c", &[])
}

/// Compiles the 50:30:20 program as `./split`.
#[track_caller]
pub fn build_split(scratch: &Scratch) {
    Build::new(scratch, "split.c").compile();
}

/// Compiles a program called `name` that burns in `NAME_work`, at an address that all such share.
#[track_caller]
pub fn build_worker(scratch: &Scratch, name: &str) -> PathBuf {
    Build::new(scratch, "processes/worker.c").flags(&["-no-pie", &format!("-DWORK={name}_work")]).output(name).compile()
}

/// Compiles a program together with a lazily bound library, `libSTEM.so`.
#[track_caller]
pub fn build_with_library(scratch: &Scratch, source: &str, library_source: &str) -> PathBuf {
    let stem = Path::new(library_source).file_stem().expect("a file name");
    let library = Build::new(scratch, library_source).shared().output(&format!("lib{}.so", stem.display())).compile();
    Build::new(scratch, source).flags(&[text_of(&library), "-Wl,-z,lazy"]).compile()
}

/// What a target has measured of itself, from lines of a name and a number.
pub fn own_figures(text: &str) -> Vec<(&str, f64)> {
    let pairs = text.lines().map(|line| line.split_once(' ').expect("a name and a number"));
    pairs.map(|(name, number)| (name, number.parse().expect("a number"))).collect()
}

/// The percentages within `points` of `percent`.
pub fn around(percent: f64, points: f64) -> RangeInclusive<f64> {
    percent - points..=percent + points
}

/// Requires the 50:30:20 split within five points, on stacks that reach `_start`.
#[track_caller]
pub fn assert_split(stacks: &Stacks) {
    stacks.assert_nearly_all("rooted in _start", |stack| stack.root() == "_start");
    for (name, percent) in [("half", 50.0), ("three_tenths", 30.0), ("fifth", 20.0)] {
        stacks.assert_share(name, around(percent, 5.0), |stack| stack.has_chain(&["main", "run_split", name]));
    }
}

/// Requires that nearly every stack reaches `_start` and has these frames, with none between them.
#[track_caller]
pub fn assert_chain(stacks: &Stacks, chain: &[&str]) {
    stacks.assert_nearly_all(&format!("_start;...;{}", chain.join(";")), |stack| {
        stack.root() == "_start" && stack.has_chain(chain)
    });
}

/// Requires that the program of [`build_worker`] has whole stacks, and its own function's name.
#[track_caller]
pub fn assert_worker(stacks: &Stacks, name: &str) {
    let work = format!("{name}_work");
    let working = stacks
        .select(name, |stack| stack.process == name && stack.frames.iter().any(|frame| is_worker_function(frame)));
    working.assert_all(&format!("_start;...;main;{work}"), |stack| {
        stack.root() == "_start" && stack.has_chain(&["main", &work])
    });
}

fn is_worker_function(frame: &str) -> bool {
    frame.ends_with("_work")
}

/// Requires a count within a quarter of what the target's CPU time calls for.
#[track_caller]
pub fn assert_about(what: &str, count: u64, expected: u64) {
    assert!(count.abs_diff(expected) <= expected / 4, "{what}: {count}, expected about {expected}");
}

/// Serves a loopback port over TLS, and gives the URL. `ca.pem` has signed its certificate, and `stranger.pem` has not.
pub fn behind_tls(scratch: &Scratch, port: &str) -> (Process, String) {
    let certify = |name: &str, more: &str| {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let words = format!("req -x509 {key} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}");
        scratch.run_tool("openssl", &words.split_whitespace().collect::<Vec<_>>());
    };
    certify("ca", "");
    certify("stranger", "");
    certify("server", "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
    let mut front = scratch.command(tools::python("3.12"));
    let front =
        Process::spawn(front.arg(target_source("servers/tls_front.py")).args(["server.pem", "server.key", port]));
    let url = format!("https://127.0.0.1:{}", front.stdout_line("ready"));
    (front, url)
}
