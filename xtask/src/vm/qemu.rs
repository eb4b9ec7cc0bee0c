//! Booting a guest. It is emulated, so the host needs neither KVM nor root, and has no network.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::Checked;

/// All that the guest's kernel and programs printed.
pub const CONSOLE_FILE: &str = "console.log";
/// What the guest wrote to its second serial port, a channel that needs no kernel module.
const ARCHIVE_FILE: &str = "results.tar.gz";
/// Only there to turn a hang into a failure.
const TIME_LIMIT: &str = "15m";

/// Runs the guest until it powers off, and unpacks the files that it sent into `results`.
pub fn boot(kernel: &Path, initramfs: &Path, results: &Path) -> Result<()> {
    Command::new("timeout")
        .args(["--foreground", TIME_LIMIT, "qemu-system-x86_64"])
        .args(["-accel", "tcg", "-smp", "2", "-m", "1536"])
        .args(["-nic", "none", "-display", "none", "-monitor", "none"])
        .args(["-serial", &format!("file:{CONSOLE_FILE}")])
        .args(["-serial", &format!("file:{ARCHIVE_FILE}")])
        // The guest's test of its timer fails at random when the host is busy.
        .args(["-append", "console=ttyS0 quiet no_timer_check panic=-1"])
        .arg("-no-reboot")
        .arg("-kernel")
        .arg(kernel)
        .arg("-initrd")
        .arg(initramfs)
        .current_dir(results)
        .run()?;
    Command::new("tar")
        .args(["--extract", "--gzip", "--touch", "--file", ARCHIVE_FILE])
        .current_dir(results)
        .run()
        .context("it sent no results")
}
