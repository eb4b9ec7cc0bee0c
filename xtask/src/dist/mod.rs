//! What a release consists of: a .deb, a wheel and a static program, in `target/dist`.

mod deb;
mod notices;
pub mod old_glibc;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::command::Checked;
use crate::cpu::Cpu;
use crate::{install, wheel, workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");

const NOTICES: &str = "THIRD-PARTY-LICENSES";

/// One CPU's.
pub struct Packages {
    pub deb: PathBuf,
    pub wheel: PathBuf,
    pub static_program: PathBuf,
}

/// Builds all three for `only` or for each CPU, and the notices of their crates, and prints the paths.
pub fn run(only: Option<Cpu>) -> Result<()> {
    let folder = workspace::root().join("target/dist");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    for cpu in Cpu::ALL.into_iter().filter(|&cpu| only.is_none_or(|only| only == cpu)) {
        let Packages { deb, wheel, static_program } = build(cpu, &folder)?;
        [deb, wheel, static_program].iter().for_each(|path| println!("{}", path.display()));
    }
    println!("{}", folder.join(NOTICES).display());
    Ok(())
}

pub fn build(cpu: Cpu, folder: &Path) -> Result<Packages> {
    install::apt(&["binutils"])?;
    let notices = folder.join(NOTICES);
    fs::write(&notices, notices::of_all_crates()?)?;

    let static_program = folder.join(format!("sampler-{VERSION}-{}-static", cpu.name()));
    build_static(cpu, &static_program)?;
    let programs = tempfile::tempdir()?;
    for name in deb::PROGRAMS {
        relink(cpu, name, &old_glibc::link_options(cpu)?, &programs.path().join(name))?;
    }
    let deb = deb::build(cpu, programs.path(), &notices, folder)?;

    let built_wheel = wheel::build(cpu)?;
    let wheel = folder.join(built_wheel.file_name().context("a wheel has a name")?);
    fs::copy(built_wheel, &wheel)?;
    Ok(Packages { deb, wheel, static_program })
}

pub fn build_static(cpu: Cpu, destination: &Path) -> Result<()> {
    relink(cpu, "sampler", &["-Ctarget-feature=+crt-static".to_owned()], destination)
}

/// Links the program `name` from the release build's crates, with other options for rustc.
fn relink(cpu: Cpu, name: &str, options: &[String], destination: &Path) -> Result<()> {
    let link = ["rustc", "--release", "-p", "sampler-profiler", "--bin", name];
    let linked = workspace::build_executables_with(cpu.cargo()?.args(link), options);
    let copied = linked.and_then(|mut all| copy_stripped(cpu, &all.pop().context("no program")?.path, destination));
    if cpu == Cpu::THIS {
        // Cargo gives both programs the same path. This puts the usual one back.
        workspace::build_sampler()?;
    }
    copied
}

/// The symbol table stays, so that `sampler` itself can be profiled.
fn copy_stripped(cpu: Cpu, program: &Path, destination: &Path) -> Result<()> {
    cpu.tool("strip")?.args(["--strip-debug", "-o"]).args([destination, program]).run()
}
