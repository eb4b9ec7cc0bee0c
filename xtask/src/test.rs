//! Running the unit tests, the end-to-end tests and those of the Python package.

use std::env;
use std::ffi::OsString;

use anyhow::{Result, ensure};

use crate::command::{Checked, as_root};
use crate::cpu::Cpu;
use crate::{install, toolbox, wheel, workspace};

const END_TO_END_PACKAGE: &str = "sampler-tests";

/// What the tests need from the caller's environment to find the caller's compilers and
/// interpreters, and to know that a missing one is a failure.
const KEPT_UNDER_SUDO: [&str; 7] =
    ["CARGO_HOME", "CI", "HOME", "PATH", "PYENV_ROOT", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"];

/// The variables to pass through sudo.
pub fn callers_environment() -> Vec<(&'static str, OsString)> {
    KEPT_UNDER_SUDO.iter().filter_map(|&name| Some((name, env::var_os(name)?))).collect()
}

/// Runs every test whose name holds one of `filters`, or all tests if there are none.
pub fn run(filters: &[String]) -> Result<()> {
    toolbox::install_for_tests()?;
    let mut variables: Vec<(&str, OsString)> = vec![
        ("SAMPLER_BIN", workspace::sampler_under_test()?.into()),
        ("SAMPLER_TOOLS", install::tools_folder()?.into()),
    ];

    let unit_tests = workspace::cargo()
        .args(["test", "--no-fail-fast", "--workspace"])
        .args(["--exclude", END_TO_END_PACKAGE, "--"])
        .args(filters)
        .envs(variables.iter().cloned())
        .run();
    let mut failures: Vec<_> = unit_tests.err().into_iter().collect();
    // With filters, the minutes that the other CPU's build takes would rarely be of use.
    for cpu in Cpu::ALL.into_iter().filter(|&cpu| cpu != Cpu::THIS && filters.is_empty()) {
        failures.extend(test_unwinding_for(cpu).err());
    }

    // Only the finished programs run as root, so the target folder stays the caller's.
    let executables =
        workspace::build_executables(workspace::cargo().args(["test", "--no-run", "--package", END_TO_END_PACKAGE]))?;
    variables.extend(callers_environment());
    for suite in executables.iter().filter(|executable| executable.is_test) {
        // The suite takes one filter at a time.
        for filter in filters.iter().map(Some).chain(filters.is_empty().then_some(None)) {
            let outcome =
                as_root(&suite.path, &variables).args(filter).current_dir(workspace::root().join("tests")).run();
            failures.extend(outcome.err());
        }
    }
    failures.extend(wheel::test(filters, &variables).unwrap_or_else(|error| vec![error]));

    for failure in &failures {
        eprintln!("{failure:#}");
    }
    ensure!(failures.is_empty(), "some tests failed");
    Ok(())
}

/// The unit tests of the two crates that know the CPU's instructions, in an emulator.
fn test_unwinding_for(cpu: Cpu) -> Result<()> {
    install::apt(&["qemu-user"])?;
    let crates = ["--package", "sampler-walker", "--package", "sampler-symbolize"];
    cpu.cargo()?.args(["test", "--release", "--lib"]).args(crates).args(["--", "cpu::", "unwind::"]).run()
}
