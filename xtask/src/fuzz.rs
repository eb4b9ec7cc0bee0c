//! Runs the parsers under libFuzzer, one target after another.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::command::Checked;
use crate::{install, workspace};

const TRIPLE: &str = "x86_64-unknown-linux-gnu";
/// One input that takes longer is a finding.
const PATIENCE_SECONDS: u32 = 25;

/// Goes on after a finding, so that one run shows every target that has one.
pub fn run(only: Option<&str>, seconds: u32) -> Result<()> {
    let (fuzzer, folder) = (build()?, workspace::root().join("target/fuzz"));
    let (corpus, findings) = (folder.join("corpus"), folder.join("findings"));
    fs::create_dir_all(&findings)?;
    let names = Command::new(&fuzzer).env_remove("SAMPLER_FUZZ_TARGET").env("SAMPLER_FUZZ_CORPUS", &corpus).read()?;
    let targets: Vec<_> = names.lines().filter(|&name| only.is_none_or(|only| only == name)).collect();
    ensure!(!targets.is_empty(), "there is no such target; give one of: {}", names.trim_end().replace('\n', ", "));

    let mut failed = Vec::new();
    for target in targets {
        if fuzz_for(seconds, &fuzzer, target, &corpus, &findings).is_err() {
            failed.push(target);
        }
    }
    ensure!(failed.is_empty(), "findings in {}; the inputs are in {}", failed.join(", "), findings.display());
    Ok(())
}

/// libFuzzer's own limit is wall time, so on a busy machine it is started again for what is left.
fn fuzz_for(cpu_seconds: u32, fuzzer: &Path, target: &str, corpus: &Path, findings: &Path) -> Result<()> {
    let before = cpu_seconds_of_children()?;
    let mut spent = 0;
    while spent < cpu_seconds {
        fuzz(fuzzer, target, cpu_seconds - spent, corpus, findings)?;
        spent = cpu_seconds_of_children()? - before;
    }
    println!("{target}: {spent} s of CPU time");
    Ok(())
}

fn fuzz(fuzzer: &Path, target: &str, seconds: u32, corpus: &Path, findings: &Path) -> Result<()> {
    Command::new(fuzzer)
        .env("SAMPLER_FUZZ_TARGET", target)
        .arg(corpus.join(target))
        .arg(format!("-max_len={}", if target == "elf" { 16 << 10 } else { 4 << 10 }))
        .arg(format!("-max_total_time={seconds}"))
        .arg(format!("-timeout={PATIENCE_SECONDS}"))
        .arg(format!("-artifact_prefix={}/{target}-", findings.display()))
        .args(["-verbosity=0", "-print_final_stats=1"])
        .run()
}

fn build() -> Result<PathBuf> {
    install::apt(&["g++"])?;
    let tool = install::tool("cargo-fuzz", "cargo-fuzz", |folder| {
        // All that it does is start cargo, so it need not be optimized.
        workspace::cargo().args(["install", "cargo-fuzz", "--locked", "--debug", "--quiet", "--root"]).arg(folder).run()
    })?;
    let root = workspace::root();
    // The dependencies that are fuzzed are thus the versions that ship.
    fs::copy(root.join("Cargo.lock"), root.join("fuzz/Cargo.lock"))?;
    // Sanitizers need a nightly compiler.
    workspace::as_if_outside_cargo(&mut Command::new(tool.join("bin/cargo-fuzz")))
        .args(["build", "--dev", "--sanitizer", "none", "--debug-assertions", "--target", TRIPLE])
        .args(["--target-dir", "target"])
        .run()?;
    Ok(root.join("target").join(TRIPLE).join("debug/parsers"))
}

fn cpu_seconds_of_children() -> Result<u32> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_seconds().try_into()?)
}
