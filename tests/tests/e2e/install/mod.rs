//! Each way to install `sampler`, and the least privileges that it runs with.

mod capabilities;
mod completions;
mod containers;
mod from_git;
mod packages;
mod runc;

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sampler_tests::tools::checkout;
use sampler_tests::{Need, Scratch, Stacks, Test, read_text, run, text_of};

use crate::fixtures::{assert_split, start_split};

const PYTHON: &str = "/usr/bin/python3";
const VENV: Need = Need::Other("python3-venv", || {
    Command::new(PYTHON).args(["-c", "import ensurepip"]).output().is_ok_and(|output| output.status.success())
});

pub fn tests() -> Vec<Test> {
    [capabilities::tests(), completions::tests(), from_git::tests(), packages::tests(), containers::tests()]
        .into_iter()
        .flatten()
        .collect()
}

/// Who compiled these tests. Builds run as that user, so that no file of root's lands in their caches.
fn builder() -> (u32, u32) {
    let tests = fs::metadata(env::current_exe().unwrap()).unwrap();
    (tests.uid(), tests.gid())
}

/// A step of a build, which has far longer than the harness's own commands.
fn build_step(scratch: &Scratch, program: impl AsRef<Path>) -> Command {
    let (user, group) = builder();
    chown(scratch.path(), Some(user), Some(group)).unwrap();
    let mut command = scratch.command("timeout");
    command.arg("30m").arg(program.as_ref()).uid(user).gid(group);
    // `cargo test` describes this package in variables that would make build scripts run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
            command.env_remove(name);
        }
    }
    command
}

/// Runs a [`build_step`], and returns its standard output.
#[track_caller]
fn complete(step: &mut Command) -> String {
    let output = step.output().unwrap();
    assert!(output.status.success(), "{} from {step:?}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Makes a virtual environment with nothing but pip, and returns its folder of programs.
fn clean_venv(scratch: &Scratch) -> PathBuf {
    complete(build_step(scratch, PYTHON).args(["-m", "venv", "venv"]));
    scratch.join("venv/bin")
}

/// Requires that the `sampler` which `command` starts gives a true profile of a running process.
#[track_caller]
fn assert_records(scratch: &Scratch, command: &mut Command) {
    let target = start_split(scratch);
    run(command.args(["-F", "999", "-d", "1", "-o", "out.folded", "--pid", &target.pid().to_string()]))
        .expect_status(0);
    assert_split(&Stacks::parse(&read_text(scratch.join("out.folded"))));
}

/// The same for the programs in `folder`, started through real sudo in the manual's own words.
#[track_caller]
fn assert_records_under_sudo(scratch: &Scratch, folder: &Path) {
    let shell = |script: &str| {
        let mut shell = scratch.command("sh");
        shell.env("PATH", format!("{}:/usr/bin:/bin", folder.display())).args(["-c", script, "sh"]);
        shell
    };
    let plain = run(&mut shell("sudo sh -c 'command -v sampler; echo searched'")).expect_status(0);
    assert!(!plain.stdout.contains(text_of(folder)), "this sudo keeps PATH, so nothing would be shown: {plain}");

    let manual = read_text(checkout().join("docs/install.md"));
    let mut commands =
        manual.lines().filter_map(|line| line.strip_prefix("    ")?.strip_suffix("--pid N --duration 60"));
    let documented = commands.find(|command| command.starts_with("sudo ")).expect("a command with sudo in the manual");
    assert_records(scratch, &mut shell(&format!(r#"{documented} "$@""#)));
    run(scratch.command(folder.join("strobeclient")).arg("--help")).expect_status(0);
}

/// Requires that the package in a virtual environment profiles a region, with the program beside it.
#[track_caller]
fn assert_package_records(scratch: &Scratch, programs: &Path) {
    const SCRIPT: &str = "import sampler, time
def spin():
    end = time.thread_time() + 0.5
    while time.thread_time() < end: sum(range(9999))
with sampler.Profiler(frequency=999, output='region.folded'): spin()";
    let mut python = scratch.command(programs.join("python"));
    run(python.args(["-I", "-B", "-c", SCRIPT]).env_remove("SAMPLER_BIN").env("PATH", "/nowhere")).expect_status(0);
    let stacks = Stacks::parse(&read_text(scratch.join("region.folded")));
    stacks.assert_share("spin", 90.0..=100.0, |stack| stack.mentions("spin ("));
}
