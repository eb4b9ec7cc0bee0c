//! What a release consists of: a .deb, a wheel and a static program, in `target/dist`.

mod deb;
mod notices;
pub mod old_glibc;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::Checked;
use crate::{install, wheel, workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Builds all three and the notices of their crates, and prints the paths.
pub fn run() -> Result<()> {
    install::apt(&["binutils"])?;
    let folder = workspace::root().join("target/dist");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;

    let notices = folder.join("THIRD-PARTY-LICENSES");
    fs::write(&notices, notices::of_all_crates()?)?;

    let static_program = folder.join(format!("sampler-{VERSION}-x86_64-static"));
    build_static(&static_program)?;
    let programs = tempfile::tempdir()?;
    for name in deb::PROGRAMS {
        relink(name, &old_glibc::link_options()?, &programs.path().join(name))?;
    }
    let deb = deb::build(&programs.path().join("sampler"), &notices, &folder)?;

    let built_wheel = wheel::build()?;
    let wheel = folder.join(built_wheel.file_name().context("a wheel has a name")?);
    fs::copy(built_wheel, &wheel)?;

    for path in [deb, wheel, static_program, notices] {
        println!("{}", path.display());
    }
    Ok(())
}

pub fn build_static(destination: &Path) -> Result<()> {
    relink("sampler", &["-Ctarget-feature=+crt-static".to_owned()], destination)
}

/// Links the program `name` from the release build's crates, with other options for rustc.
fn relink(name: &str, options: &[String], destination: &Path) -> Result<()> {
    let usual = workspace::build_sampler()?.with_file_name(name);
    let link = ["rustc", "--release", "-p", "sampler-profiler", "--bin", name, "--"];
    let copied = workspace::cargo().args(link).args(options).run().and_then(|()| copy_stripped(&usual, destination));
    // Cargo gives both programs the same path. This puts the usual one back.
    workspace::build_sampler()?;
    copied
}

/// The symbol table stays, so that `sampler` itself can be profiled.
fn copy_stripped(program: &Path, destination: &Path) -> Result<()> {
    Command::new("strip").args(["--strip-debug", "-o"]).args([destination, program]).run()
}
