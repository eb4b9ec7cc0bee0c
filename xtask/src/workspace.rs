//! The checkout: its folders, its cargo builds and its generated files.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::command::Checked;

/// The folder of the workspace's `Cargo.toml`.
pub fn root() -> PathBuf {
    // Checkouts that share a target folder share this binary, so the value at run time wins.
    let mut folder = env::var_os("CARGO_MANIFEST_DIR").map_or_else(|| env!("CARGO_MANIFEST_DIR").into(), PathBuf::from);
    folder.pop();
    folder
}

/// `cargo`, in the workspace's root.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    as_if_outside_cargo(&mut cargo);
    cargo
}

/// Prepares a command that builds the workspace.
pub fn as_if_outside_cargo(command: &mut Command) -> &mut Command {
    // `cargo run` describes this package in variables that some build scripts watch. Passing
    // them on would rebuild those crates whenever one alternates between cargo and xtask.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command.current_dir(root())
}

/// Runs a cargo build and returns cargo's description of each executable that it produced.
pub fn build_executables(cargo: &mut Command) -> Result<Vec<Executable>> {
    build_executables_with(cargo, &[])
}

/// The same, for `cargo rustc` with options for rustc.
pub fn build_executables_with(cargo: &mut Command, options: &[String]) -> Result<Vec<Executable>> {
    let separator = (!options.is_empty()).then_some("--");
    let messages = cargo.arg("--message-format=json-render-diagnostics").args(separator).args(options).read()?;
    let executable = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some(Executable {
            path: message["executable"].as_str()?.into(),
            is_test: message["profile"]["test"].as_bool()?,
        })
    };
    Ok(messages.lines().filter_map(executable).collect())
}

/// A program that cargo linked.
pub struct Executable {
    pub path: PathBuf,
    pub is_test: bool,
}

/// Runs a cargo build of one program and returns its path.
pub fn build_executable(cargo: &mut Command) -> Result<PathBuf> {
    let executable = build_executables(cargo)?.pop();
    Ok(executable.context("cargo built no executable")?.path)
}

/// Builds the release binaries and returns the path of `sampler`.
pub fn build_sampler() -> Result<PathBuf> {
    Ok(build_executable(cargo().args(["build", "--release"]))?.with_file_name("sampler"))
}

/// The binary to test: `$SAMPLER_BIN`, such as an installed one, or else a fresh release build.
pub fn sampler_under_test() -> Result<PathBuf> {
    match env::var_os("SAMPLER_BIN") {
        Some(path) => fs::canonicalize(path).context("cannot find SAMPLER_BIN"),
        None => build_sampler(),
    }
}

/// Brings a committed, generated file up to date, or with `check` fails if it is not.
pub fn update_generated(path: &Path, contents: &[u8], check: bool, task: &str) -> Result<()> {
    let file = root().join(path);
    let name = path.display();
    if fs::read(&file).is_ok_and(|committed| committed == contents) {
        eprintln!("{name} is up to date");
        return Ok(());
    }
    ensure!(!check, "{name} is stale: run `cargo xtask {task}`");
    if let Some(folder) = file.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::write(&file, contents).with_context(|| format!("cannot write {name}"))?;
    eprintln!("wrote {name} ({} bytes)", contents.len());
    Ok(())
}
