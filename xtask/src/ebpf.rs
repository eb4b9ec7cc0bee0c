//! Compiling the eBPF programs into the objects that the profiler embeds.
//!
//! They are committed, so they must be the same bytes wherever one Rust release builds it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::command::{Checked, find_on_path, path_starting_with};
use crate::cpu::Cpu;
use crate::{install, rustc_wrapper, workspace};

/// Rust's name for little-endian eBPF.
pub const TARGET: &str = "bpfel-unknown-none";

/// Each object's name, and the feature that it is built with.
pub const BUILDS: [(&str, &str); 2] = [("full", "programs"), ("baseline", "baseline")];
const OBJECTS: &str = "crates/sources/src/ebpf/objects";
const LINKER_VERSION: &str = "0.13.0";
/// The linker reads rustc's bitcode, so its LLVM must be no older than rustc's.
const LLVM: &str = "llvm-22";

/// Rebuilds the committed objects, or with `check` fails if that would change them.
pub fn build(check: bool) -> Result<()> {
    for cpu in Cpu::ALL {
        for (name, feature) in BUILDS {
            let path = Path::new(OBJECTS).join(format!("{}-{name}.o", cpu.name()));
            workspace::update_generated(&path, &compile(cpu, feature)?, check, "build-ebpf")?;
        }
    }
    Ok(())
}

fn compile(cpu: Cpu, feature: &str) -> Result<Vec<u8>> {
    let linker = install_linker()?;
    let mut cargo = cargo_for_programs("build", cpu, feature)?;
    cargo.env("PATH", path_starting_with(&linker.join("bin"))?);
    // Cargo would reuse the `core` that clippy built without the wrapper.
    cargo.arg("--target-dir").arg(workspace::root().join("target/ebpf"));
    rustc_wrapper::enable(&mut cargo)?;
    let linked = workspace::build_executable(&mut cargo)?;

    // DWARF is only there for the linker to derive BTF from.
    let stripped = linked.with_extension("o");
    Command::new(llvm_programs().join("llvm-objcopy")).arg("--strip-debug").args([&linked, &stripped]).run()?;
    let object = fs::read(&stripped)?;
    reject_local_paths(&object)?;
    // A new verifier may prove such a path dead where an old one refuses the program.
    ensure!(!String::from_utf8_lossy(&object).contains("panic_fmt"), "the eBPF programs have a path to a panic");
    Ok(object)
}

/// `cargo SUBCOMMAND`, set up for the eBPF programs and their target.
pub fn cargo_for_programs(subcommand: &str, cpu: Cpu, feature: &str) -> Result<Command> {
    let mut cargo = workspace::cargo();
    allow_building_library(&mut cargo)?
        .args([subcommand, "--package", "sampler-ebpf"])
        .args(["--features", feature, "--bin", "sampler-programs"])
        .args(["--profile", "ebpf", "--target", TARGET, "-Zbuild-std=core"])
        .env("RUSTFLAGS", format!(r#"--cfg=bpf_target_arch="{}" -Cdebuginfo=2 -Clink-arg=--btf"#, cpu.name()))
        .env("CARGO_INCREMENTAL", "0")
        .env_remove("CARGO_ENCODED_RUSTFLAGS");
    Ok(cargo)
}

/// No `core` is distributed for eBPF, and building Rust's own library is not stable yet.
pub fn allow_building_library(cargo: &mut Command) -> Result<&mut Command> {
    Ok(cargo.env("RUSTC_BOOTSTRAP", "1").env("__CARGO_TESTS_ONLY_SRC_ROOT", install_library_source()?))
}

fn llvm_programs() -> PathBuf {
    Path::new("/usr/lib").join(LLVM).join("bin")
}

fn install_linker() -> Result<PathBuf> {
    // Also when the linker is cached: it loads LLVM as a shared library.
    install::apt(&[&format!("{LLVM}-dev")])?;
    let recipe = format!("bpf-linker {LINKER_VERSION} for {LLVM}");
    install::tool("bpf-linker", &recipe, |folder| {
        workspace::cargo()
            .args(["install", "bpf-linker", "--version", LINKER_VERSION])
            // LLVM does its work, so optimizing it would gain nothing.
            .args(["--debug", "--locked", "--no-default-features", "--features", LLVM])
            .arg("--root")
            .arg(folder)
            .env("PATH", path_starting_with(&llvm_programs())?)
            .run()
    })
}

/// The source of this compiler's `core`: rustup's where that is installed, else conda-forge's.
fn install_library_source() -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let rustc = |option| Command::new("rustc").arg(option).current_dir(workspace::root()).read();

    let in_sysroot = Path::new(rustc("--print=sysroot")?.trim()).join(LIBRARY);
    if in_sysroot.is_dir() {
        return Ok(in_sysroot);
    }
    let version = rustc("--version")?;
    let release = version.split(' ').nth(1).context("rustc has no version")?;
    match install::conda("rust-src", &format!("rust-src={release}"), &["--no-deps"]) {
        Ok(prefix) => Ok(prefix.join(LIBRARY)),
        Err(error) if find_on_path("rustup").is_some() => {
            eprintln!("{error:#}; asking rustup for it");
            Command::new("rustup").args(["component", "add", "rust-src"]).current_dir(workspace::root()).run()?;
            Ok(in_sysroot)
        }
        Err(error) => Err(error),
    }
}

/// A path that escaped remapping would make the object stale on every other machine.
fn reject_local_paths(object: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(object);
    let [programs, walker] = ["profiler-ebpf", "crates"].map(|folder| workspace::root().join(folder));
    for path in [&programs.to_string_lossy(), &walker.to_string_lossy(), "/registry/src/", "/rustlib/"] {
        ensure!(!text.contains(path), "the eBPF object mentions {path}");
    }
    Ok(())
}
