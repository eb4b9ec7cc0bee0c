//! A `RUSTC_WRAPPER` that keeps the machine out of the eBPF object.
//!
//! Paths get into the object in two ways. BTF names each source file. And cargo hashes the
//! location of Rust's library source into `-C metadata`, from which every symbol's hash derives.
//! `RUSTFLAGS` can add a value to `-C metadata` but not take cargo's away, hence a wrapper.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

use crate::ebpf::TARGET;

const REQUEST_VARIABLE: &str = "SAMPLER_XTASK_WRAPS_RUSTC";

/// Makes `cargo` call rustc through this program.
pub fn enable(cargo: &mut Command) -> Result<()> {
    cargo.env("RUSTC_WRAPPER", env::current_exe()?).env(REQUEST_VARIABLE, "1");
    Ok(())
}

/// Whether cargo started this process in rustc's place.
pub fn is_requested() -> bool {
    env::var_os(REQUEST_VARIABLE).is_some()
}

/// Becomes rustc. Returns only if that fails.
pub fn exec() -> Result<()> {
    let mut arguments = env::args_os().skip(1);
    let mut rustc = Command::new(arguments.next().context("cargo named no compiler")?);
    let mut arguments: Vec<OsString> = arguments.collect();

    let is_for_bpf = arguments.iter().any(|argument| argument == TARGET);
    let metadata = arguments.iter_mut().find(|argument| argument.as_encoded_bytes().starts_with(b"metadata="));
    if let Some(metadata) = metadata.filter(|_| is_for_bpf) {
        let package = format!("{}-{}", env::var("CARGO_PKG_NAME")?, env::var("CARGO_PKG_VERSION")?);
        *metadata = format!("metadata={package}").into();

        // Cargo compiles the workspace's own crates from its root, and others from their folder.
        // Our own paths must stay valid from the root: the linker reads the source lines there
        // that the verifier quotes in its log.
        let is_ours = package.starts_with("sampler-");
        let folder = if is_ours {
            remap(env::current_dir()?.into(), "")
        } else {
            remap(env::var("CARGO_MANIFEST_DIR")?.into(), &format!("/{package}"))
        };
        arguments.push(folder);
        if let Some(generated) = env::var_os("OUT_DIR") {
            arguments.push(remap(generated, &format!("/{package}/generated")));
        }
    }
    Err(rustc.args(arguments).exec()).context("cannot start rustc")
}

fn remap(from: OsString, to: &str) -> OsString {
    let mut option = OsString::from("--remap-path-prefix=");
    option.push(from);
    option.push("=");
    option.push(to);
    option
}
