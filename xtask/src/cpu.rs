//! The CPUs that sampler runs on, and how to build for one that is not this machine's.

use std::env;
use std::process::Command;

use anyhow::Result;

use crate::{ebpf, install, workspace};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Cpu {
    Arm64,
    #[value(name = "x86-64")]
    X86_64,
}

impl Cpu {
    pub const ALL: [Self; 2] = [Self::Arm64, Self::X86_64];
    pub const THIS: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::X86_64 };

    /// As `uname -m` and Rust have it.
    pub fn name(self) -> &'static str {
        if self == Self::Arm64 { "aarch64" } else { "x86_64" }
    }

    pub fn debian_name(self) -> &'static str {
        if self == Self::Arm64 { "arm64" } else { "amd64" }
    }

    pub fn rust_target(self) -> String {
        format!("{}-unknown-linux-gnu", self.name())
    }

    /// `gcc` or one of binutils, for this CPU.
    pub fn tool(self, name: &str) -> Result<Command> {
        if self != Self::THIS {
            let compiler = format!("gcc-{}-linux-gnu", self.name().replace('_', "-"));
            install::apt(&[&compiler, &format!("libc6-dev-{}-cross", self.debian_name())])?;
        }
        Ok(Command::new(if self == Self::THIS { name.to_owned() } else { format!("{}-linux-gnu-{name}", self.name()) }))
    }

    pub fn cargo(self) -> Result<Command> {
        let mut cargo = workspace::cargo();
        self.build_with(&mut cargo)?;
        Ok(cargo)
    }

    /// Makes `command`, and any cargo that it starts, build for this CPU.
    pub fn build_with(self, command: &mut Command) -> Result<()> {
        if self == Self::THIS {
            return Ok(());
        }
        let setting = |name| format!("CARGO_TARGET_{}_{name}", self.rust_target().to_uppercase().replace('-', "_"));
        let folder = env::var_os("CARGO_TARGET_DIR").map_or_else(|| workspace::root().join("target"), Into::into);
        // Not every installation of Rust can add a target, so the standard library is built too. Some build scripts
        // notice that, and in a shared folder each build would undo the other.
        ebpf::allow_building_library(command)?
            // With `test` among its crates, and one set of features, tests reuse what was compiled for the program.
            .env("CARGO_UNSTABLE_BUILD_STD", "std,panic_unwind,test")
            .env("CARGO_UNSTABLE_FEATURE_UNIFICATION", "true")
            .env("CARGO_RESOLVER_FEATURE_UNIFICATION", "workspace")
            .env("CARGO_TARGET_DIR", folder.join("cross"))
            .env("CARGO_BUILD_TARGET", self.rust_target())
            .env("CARGO_PROFILE_RELEASE_DEBUG", "false")
            .env(setting("LINKER"), self.tool("gcc")?.get_program())
            .env(setting("RUNNER"), format!("qemu-{0} -L /usr/{0}-linux-gnu", self.name()));
        Ok(())
    }
}
