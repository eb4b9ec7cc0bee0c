//! What a release consists of: a .deb, a wheel and a static program, in `target/dist`.

mod deb;
mod notices;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::Checked;
use crate::{install, wheel, workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Builds all three and the notices of their crates, and prints the paths.
pub fn run() -> Result<()> {
    install::apt(&["binutils", "dpkg-dev"])?;
    let folder = workspace::root().join("target/dist");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;

    let notices = folder.join("THIRD-PARTY-LICENSES");
    fs::write(&notices, notices::of_all_crates()?)?;

    let static_program = folder.join(format!("sampler-{VERSION}-x86_64-static"));
    build_static(&static_program)?;
    let deb = deb::build(&workspace::build_sampler()?, &notices, &folder)?;

    let built_wheel = wheel::build()?;
    let wheel = folder.join(built_wheel.file_name().context("a wheel has a name")?);
    fs::copy(built_wheel, &wheel)?;

    for path in [deb, wheel, static_program, notices] {
        println!("{}", path.display());
    }
    Ok(())
}

/// Links the release build's crates, compiled only once for both, with a static libc.
pub fn build_static(destination: &Path) -> Result<()> {
    let usual = workspace::build_sampler()?;
    let link =
        ["rustc", "--release", "-p", "sampler-profiler", "--bin", "sampler", "--", "-Ctarget-feature=+crt-static"];
    let copied = workspace::cargo().args(link).run().and_then(|()| copy_stripped(&usual, destination));
    // Cargo gives both programs the same path. This puts the usual one back.
    workspace::build_sampler()?;
    copied
}

/// The symbol table stays, so that `sampler` itself can be profiled.
fn copy_stripped(program: &Path, destination: &Path) -> Result<()> {
    Command::new("strip").args(["--strip-debug", "-o"]).args([destination, program]).run()
}
