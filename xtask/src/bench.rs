//! Installing the benchmark's peers and workloads, and running `bench/` as root.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::command::{Checked, as_root};
use crate::cpu::Cpu;
use crate::test::callers_environment;
use crate::{install, toolbox, wheel, workspace};

const DEBIAN_PACKAGES: [&str; 6] =
    ["libsqlite3-dev", "chromium", "libdevel-nytprof-perl", "linux-perf", "time", "xz-utils"];
const PYPI_PACKAGES: [&str; 7] = ["capstone", "memray", "numpy", "pandas", "playwright", "py-spy", "torch"];

/// Runs the benchmark, passing `arguments` on to it.
pub fn run(arguments: &[String]) -> Result<()> {
    install::apt(&DEBIAN_PACKAGES)?;
    let python = toolbox::venv_with("workloads", &PYPI_PACKAGES)?.join("bin/python");
    let mut variables = callers_environment();
    variables.push(("SAMPLER_BIN", workspace::sampler_under_test()?.into()));
    variables.extend(env::var_os("SAMPLER_BASELINE").map(|path| ("SAMPLER_BASELINE", path)));
    // It serves as a large target with full DWARF.
    let debug_build = workspace::build_executable(workspace::cargo().args(["build", "--bin", "sampler"]))?;
    variables.push(("SAMPLER_DEBUG_BIN", debug_build.into()));
    variables.push(("INFERNO_FLAMEGRAPH", optimized_inferno()?.join("bin/inferno-flamegraph").into()));
    variables.push(("GO", toolbox::go()?.into()));
    wheel::build_extension(Cpu::THIS, &[])?;
    // One from before `sys.monitoring`, and one with it.
    variables.push(("VIZTRACER_PYTHONS", env::join_paths([with_viztracer("3.11")?, with_viztracer("3.13")?])?));
    // One that keeps its tasks in a set, and one with a list.
    variables
        .push(("TASK_PYTHONS", env::join_paths([toolbox::conda_python("3.11")?, toolbox::conda_python("3.15")?])?));
    variables.push(("NEWEST_PYTHON", toolbox::conda_python("3.15")?.into()));
    // Under sudo the commands would run as the caller, who cannot enter root's scratch folder.
    variables.push(("SUDO_UID", "0".into()));
    as_root(python, &variables).arg("-B").arg(workspace::root().join("bench")).args(arguments).run()
}

/// An interpreter of this version that can import VizTracer.
fn with_viztracer(version: &str) -> Result<PathBuf> {
    const VIZTRACER: &str = "viztracer==1.1.1";
    let python = toolbox::conda_python(version)?;
    let venv = install::tool(&format!("viztracer-{version}"), VIZTRACER, |folder| {
        Command::new(&python).args(["-m", "venv"]).arg(folder).run()?;
        Command::new(folder.join("bin/pip"))
            .args(["install", "--quiet", "--disable-pip-version-check", VIZTRACER])
            .run()
    })?;
    Ok(venv.join("bin/python"))
}

/// The tests' build is not optimized, and would flatter us.
fn optimized_inferno() -> Result<PathBuf> {
    install::tool("inferno-release", "inferno-flamegraph", |folder| {
        workspace::cargo()
            .args(["install", "inferno", "--locked", "--quiet", "--bin", "inferno-flamegraph", "--root"])
            .arg(folder)
            .run()
    })
}
