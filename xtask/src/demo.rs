//! A first profile: a small Python program that spends its time in native libraries.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::command::{Checked, as_root};
use crate::toolbox::DEBIAN_PYTHON;
use crate::{install, workspace};

const PROGRAM: &str = "demo/archive_logs.py";
const OUTPUT_FOLDER: &str = "target/demo";

/// Builds `sampler`, records the demo program and shows where its time went.
pub fn run() -> Result<()> {
    if !Path::new(DEBIAN_PYTHON).exists() {
        install::apt(&["python3"])?;
    }
    let sampler = workspace::build_sampler()?;
    let root = workspace::root();
    fs::create_dir_all(root.join(OUTPUT_FOLDER))?;

    let [report_file, recording_file, stacks_file, totals_file] =
        ["html", "pb.gz", "folded", "txt"].map(|ending| format!("{OUTPUT_FOLDER}/profile.{ending}"));
    let outputs = ["-o", &report_file, "-o", &recording_file, "-o", &stacks_file, "-o", &totals_file];
    let arguments = [&outputs[..], &["--", DEBIAN_PYTHON, PROGRAM]].concat();
    // It asks for no password, since the ptrace backend needs none.
    let has_sudo = Command::new("sudo").args(["-n", "true"]).output().is_ok_and(|output| output.status.success());
    println!("\n$ {}sampler {}\n", if has_sudo { "sudo " } else { "" }, arguments.join(" "));
    let mut command = if has_sudo { as_root(sampler, &[]) } else { Command::new(sampler) };
    command.args(arguments).current_dir(&root).run()?;

    println!("\nOpen {report_file} in a browser for the flame graph.");
    println!("The whole recording is in {recording_file}, for `sampler report` or `go tool pprof`.");
    println!("Every function is in {totals_file}.");
    println!("Every stack is in {stacks_file}, ready for flamegraph.pl or speedscope.");
    Ok(())
}
