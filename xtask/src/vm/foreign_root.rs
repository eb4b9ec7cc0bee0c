//! Debian's programs for a CPU that is not this machine's, unpacked into the tools folder.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::command::Checked;
use crate::cpu::Cpu;
use crate::install::{self, Suite};

/// Debian 12's.
pub const PYTHON: &str = "python3.11";

const PACKAGES: &str = "busybox-static libc6 libcap-ng0 libexpat1 libgcc-s1 libpython3.11-dev libpython3.11-minimal \
    libpython3.11-stdlib libssl3 musl-dev python3-minimal python3.11-minimal util-linux zlib1g";

/// A folder that can be a guest's `/`. It also has Python's headers.
pub fn install(cpu: Cpu) -> Result<PathBuf> {
    install::tool(&format!("debian-12/{}", cpu.name()), PACKAGES, |folder| {
        Suite::fetch_for("bookworm", cpu)?.unpack(&Vec::from_iter(PACKAGES.split_whitespace()), folder)?;
        // The guest's kernel unpacks every byte, slowly.
        let prune = "rm -r usr/share usr/lib/*/gconv usr/lib/*/config-* usr/lib/*-gnu/*.a sbin usr/sbin \
            && find bin usr/bin ! -type d ! -name busybox ! -name 'python3*' ! -name setpriv ! -name chrt -delete";
        Command::new("sh").args(["-c", prune]).current_dir(folder).run()
    })
}
