//! Linking against glibc 2.17, so that the packages run wherever `manylinux_2_17` wheels do.
//!
//! Only the last link differs from that of `cargo build --release`, so no crate is compiled twice.

use anyhow::Result;

use crate::cpu::Cpu;
use crate::install;

pub const WHEEL_TAG: &str = "manylinux_2_17";

/// rustc's options for that link.
pub fn link_options(cpu: Cpu) -> Result<Vec<String>> {
    let platform = if cpu == Cpu::X86_64 { "64" } else { cpu.name() };
    let prefix = install::conda(&format!("glibc-2.17/{}", cpu.name()), &format!("sysroot_linux-{platform}=2.17"), &[])?;
    let root = prefix.join(format!("{}-conda-linux-gnu/sysroot", cpu.name())).display().to_string();
    // gcc would find this machine's start files and libraries first. Its own libgcc_s needs this machine's glibc, but
    // is not the one that the programs will meet.
    let options = [
        format!("--sysroot={root}"),
        format!("-B{root}/usr/lib64"),
        format!("-L{root}/usr/lib64"),
        format!("-L{root}/lib64"),
        "-Wl,--allow-shlib-undefined".to_owned(),
    ];
    Ok(options.map(|option| format!("-Clink-arg={option}")).into())
}
