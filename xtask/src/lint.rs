//! The formatters and linters, for Rust on both of its targets, its dependencies, and Python.

use std::env;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::command::Checked;
use crate::{ebpf, install, toolbox, workspace};

const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];

/// Runs every linter, also after one has failed, so that one run shows all that is wrong.
pub fn run() -> Result<()> {
    let mut rustfmt = workspace::cargo();
    rustfmt.args(["fmt", "--all", "--check"]);

    let mut clippy = workspace::cargo();
    clippy.args(["clippy", "--locked", "--workspace", "--all-targets"]).args(DENY_WARNINGS);

    let [ebpf_clippy, baseline_clippy] = ebpf::BUILDS.map(|(feature, _)| {
        let mut clippy = ebpf::cargo_for_programs("clippy", feature)?;
        clippy.args(DENY_WARNINGS);
        anyhow::Ok(clippy)
    });

    let python_programs = toolbox::venv()?.join("bin");
    let python_linter = |program: &str, arguments: &[&str]| {
        let mut linter = Command::new(python_programs.join(program));
        linter.args(arguments).current_dir(workspace::root());
        linter
    };

    let linters = [
        ("rustfmt", rustfmt),
        ("clippy", clippy),
        ("clippy for eBPF", ebpf_clippy?),
        ("clippy for the baseline eBPF", baseline_clippy?),
        ("ruff check", python_linter("ruff", &["check"])),
        ("ruff format", python_linter("ruff", &["format", "--diff"])),
        ("mypy", python_linter("mypy", &[])),
    ];
    let mut failed = Vec::new();
    for (name, mut linter) in linters.into_iter().chain(cargo_deny()?.map(|deny| ("cargo deny", deny))) {
        eprintln!("running {name}");
        if let Err(error) = linter.run() {
            eprintln!("{error:#}");
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "not clean: {}", failed.join(", "));
    Ok(())
}

/// Licences, duplicate versions and sources. Advisories would need a database from the network.
fn cargo_deny() -> Result<Option<Command>> {
    if !install::has_micromamba() {
        ensure!(env::var_os("CI").is_none(), "micromamba is not on PATH, so cargo-deny cannot be installed");
        eprintln!("not run, for want of micromamba: cargo deny");
        return Ok(None);
    }
    let mut deny = Command::new(install::conda("cargo-deny", "cargo-deny=0.19.0", &[])?.join("bin/cargo-deny"));
    deny.args(["--locked", "--workspace", "check", "--deny", "warnings", "licenses", "bans", "sources"]);
    deny.current_dir(workspace::root());
    Ok(Some(deny))
}
