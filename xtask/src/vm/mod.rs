//! Recordings on older kernels, whose verifiers differ, and of what no shared host should be
//! asked for: the whole machine, and CPUs going offline.
//!
//! The guest's `init` script makes the recordings and sends the files back. They are judged here.

mod checks;
mod initramfs;
mod kernel;
mod qemu;

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::{dist, install, workspace};
use checks::CHECKS;

/// The series of Debian's kernels that are booted.
pub const KERNEL_SERIES: [&str; 2] = ["6.1", "6.12"];

const DEBIAN_PACKAGES: [&str; 6] =
    ["busybox-static", "cpio", "python3", "python3-dev", "qemu-system-x86", "util-linux"];

/// Runs every check on the kernel series `only`, or on all of them.
pub fn run(only: Option<&str>) -> Result<()> {
    install::apt(&DEBIAN_PACKAGES)?;
    let mut scratch = tempfile::Builder::new().prefix("sampler-vm-").tempdir()?;
    let static_sampler = scratch.path().join("sampler-static");
    dist::build_static(&static_sampler)?;
    let initramfs = initramfs::build(&workspace::sampler_under_test()?, &static_sampler, scratch.path())?;

    let selected = only.as_ref().map_or(&KERNEL_SERIES[..], std::slice::from_ref);
    let mut failed = 0;
    for series in selected {
        let results = scratch.path().join(series);
        fs::create_dir(&results)?;
        failed += check_kernel(series, &initramfs, &results)?;
    }

    let passed = selected.len() * CHECKS.len() - failed;
    println!("{passed} passed, {failed} failed");
    scratch.disable_cleanup(failed > 0);
    ensure!(failed == 0, "the guests' recordings and consoles are kept in {}", scratch.path().display());
    Ok(())
}

/// Boots one kernel, prints a line for each check, and returns how many failed.
fn check_kernel(series: &str, initramfs: &Path, results: &Path) -> Result<usize> {
    let image = kernel::install(series)?;
    println!("booting Linux {series}");
    if let Err(error) = qemu::boot(&image, initramfs, results) {
        // Without results every check below fails, and the console is shown.
        println!("the guest did not finish: {error:#}");
    }

    let mut failed = 0;
    for check in &CHECKS {
        match check.judge(results) {
            Ok(figures) => println!("ok      {series} {}: {figures}", check.name),
            Err(error) => {
                failed += 1;
                println!("FAILED  {series} {}: {error:#}", check.name);
            }
        }
    }
    if failed > 0 {
        let console = fs::read(results.join(qemu::CONSOLE_FILE)).unwrap_or_default();
        println!("--- the console of Linux {series}");
        println!("{}", String::from_utf8_lossy(&console).replace('\r', ""));
    }
    Ok(failed)
}
