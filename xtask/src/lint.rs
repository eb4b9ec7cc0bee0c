//! The formatters and linters, for Rust on each of its targets, its dependencies, and Python.

use std::env;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::command::Checked;
use crate::cpu::Cpu;
use crate::{ebpf, install, toolbox, workspace};

const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];

/// Runs every linter, also after one has failed, so that one run shows all that is wrong.
pub fn run() -> Result<()> {
    let mut rustfmt = workspace::cargo();
    rustfmt.args(["fmt", "--all", "--check"]);

    let mut clippy = workspace::cargo();
    clippy.args(["clippy", "--locked", "--workspace", "--all-targets"]);

    let mut clippies = vec![("clippy".to_owned(), clippy)];
    for cpu in Cpu::ALL {
        for (name, feature) in ebpf::BUILDS {
            let clippy = ebpf::cargo_for_programs("clippy", cpu, feature)?;
            clippies.push((format!("clippy for the {name} eBPF of {}", cpu.name()), clippy));
        }
        if cpu != Cpu::THIS {
            // All code that depends on the CPU is in this crate, or in one that it uses.
            let mut clippy = cpu.cargo()?;
            clippy.args(["clippy", "--locked", "--release", "--package", "sampler-sources"]);
            clippies.push((format!("clippy for {}", cpu.name()), clippy));
        }
    }
    clippies.iter_mut().for_each(|(_, clippy)| _ = clippy.args(DENY_WARNINGS));

    let python_programs = toolbox::venv()?.join("bin");
    let python_linter = |program: &str, arguments: &[&str]| {
        let mut linter = Command::new(python_programs.join(program));
        linter.args(arguments).current_dir(workspace::root());
        linter
    };

    let linters = [
        ("rustfmt", rustfmt),
        ("ruff check", python_linter("ruff", &["check"])),
        ("ruff format", python_linter("ruff", &["format", "--diff"])),
        ("mypy", python_linter("mypy", &[])),
    ];
    let mut failed = Vec::new();
    let others = linters.into_iter().chain(cargo_deny()?.map(|deny| ("cargo deny", deny)));
    for (name, mut linter) in others.map(|(name, linter)| (name.to_owned(), linter)).chain(clippies) {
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
