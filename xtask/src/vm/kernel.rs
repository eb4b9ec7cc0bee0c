//! Debian's cloud kernels, unpacked into the tools folder and never installed on the host, and one that is built there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::available_parallelism;

use anyhow::{Context, Result};

use crate::command::Checked;
use crate::cpu::Cpu;
use crate::install::{self, Suite};
use crate::workspace;

/// The folder that holds a kernel's packages, unpacked.
pub struct Kernel(PathBuf);

/// The newest kernel that Debian has of `series`, at the time when it was first asked for.
pub fn install(series: &str, cpu: Cpu) -> Result<Kernel> {
    let recipe = format!("Debian's cloud kernel {series} with its headers");
    let folder = install::tool(&format!("kernel/{series}-{}", cpu.name()), &recipe, |folder| {
        let suite = Suite::fetch_for(if series == "5.10" { "bullseye" } else { "bookworm-security" }, cpu)?;
        let names = suite.command("apt-cache").args(["pkgnames", "linux-image-"]).read()?;
        let release = newest_release(&names, series, cpu).context("apt has no such kernel")?;
        let (image, headers) = (format!("linux-image-{release}"), format!("linux-headers-{release}"));
        let needs = suite.command("apt-cache").args(["depends", &headers]).read()?;
        let parts =
            needs.split_whitespace().filter(|name| name.starts_with("linux-kbuild-") || name.ends_with("-common"));
        suite.unpack(&Vec::from_iter(parts.chain([&*image, &*headers])), folder)
    })?;
    Ok(Kernel(folder))
}

/// Debian's source of `series`, built for arm64 with 64 KiB pages. That takes some minutes.
pub fn build_with_large_pages(series: &str) -> Result<Kernel> {
    let settings = workspace::root().join("xtask/assets/guest/large_pages.config");
    let recipe = format!("Linux {series} for arm64, with\n{}", fs::read_to_string(&settings)?);
    let folder = install::tool("kernel/large-pages", &recipe, |folder| {
        install::apt(&["bc", "bison", "flex", "libelf-dev", "pahole"])?;
        let (scratch, package) = (tempfile::tempdir()?, format!("linux-source-{series}"));
        Suite::fetch("bookworm-security")?.unpack(&[&package], scratch.path())?;
        Command::new("tar").args(["-xf", &format!("usr/src/{package}.tar.xz")]).current_dir(&scratch).run()?;
        let (source, compiler) = (scratch.path().join(package), Cpu::Arm64.tool("gcc")?);
        for goal in ["allnoconfig", "Image"] {
            Command::new("make")
                .args(["--silent", "ARCH=arm64", &format!("--jobs={}", available_parallelism()?), goal])
                .env("CROSS_COMPILE", compiler.get_program().to_string_lossy().trim_end_matches("gcc"))
                .env("KCONFIG_ALLCONFIG", &settings)
                .current_dir(&source)
                .run()?;
        }
        fs::create_dir_all(folder.join("boot"))?;
        Ok(fs::copy(source.join("arch/arm64/boot/Image"), folder.join("boot/vmlinuz-large-pages")).map(drop)?)
    })?;
    Ok(Kernel(folder))
}

impl Kernel {
    pub fn image(&self) -> Result<PathBuf> {
        self.find("boot", "vmlinuz-", "")
    }

    /// Builds the simulated PMU's module below `scratch`, and returns its path.
    pub fn build_fake_pmu(&self, scratch: &Path) -> Result<PathBuf> {
        let sources = scratch.join("pmu");
        Command::new("cp").arg("-R").args([&workspace::root().join("xtask/assets/pmu"), &sources]).run()?;
        // The flavour's own Makefile names the installed path of the common one, so it is passed over.
        Command::new("make")
            .args(["--silent", "modules", "--directory"])
            .arg(self.find("usr/src", "linux-headers-", "-common")?)
            .arg(format!("O={}", self.find("usr/src", "linux-headers-", "-amd64")?.display()))
            .arg(format!("M={}", sources.display()))
            // Debian 11's kernel names its own compiler, which Debian 12 lacks.
            .arg("CC=gcc-12")
            // The module's BTF would need pahole and a vmlinux.
            .arg("CONFIG_DEBUG_INFO_BTF_MODULES=")
            .run()?;
        Ok(sources.join("fake_pmu.ko"))
    }

    fn find(&self, folder: &str, start: &str, end: &str) -> Result<PathBuf> {
        let is_wanted = |name: &str| name.starts_with(start) && name.ends_with(end);
        let found = fs::read_dir(self.0.join(folder))?
            .flatten()
            .find(|entry| entry.file_name().to_str().is_some_and(is_wanted));
        Ok(found.with_context(|| format!("the kernel has no {folder}/{start}*{end}"))?.path())
    }
}

/// Picks from package names, one a line, a release such as `6.1.0-47-cloud-amd64`.
fn newest_release<'a>(packages: &'a str, series: &str, cpu: Cpu) -> Option<&'a str> {
    // The dot leaves out both 6.12 when 6.1 is meant, and the series' empty metapackage.
    let (prefix, ending) = (format!("{series}."), format!("-cloud-{}", cpu.debian_name()));
    packages
        .lines()
        .filter_map(|package| package.strip_prefix("linux-image-"))
        .filter(|release| release.starts_with(&prefix) && release.ends_with(&ending))
        .max_by_key(|release| {
            release
                .split(|character: char| !character.is_ascii_digit())
                .filter_map(|digits| digits.parse().ok())
                .collect::<Vec<u32>>()
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_release_is_found_by_number_within_its_series() {
        let packages = "linux-image-6.1.0-9-cloud-amd64\n\
                        linux-image-6.1.0-47-cloud-amd64\n\
                        linux-image-6.1.0-48-cloud-amd64-dbg\n\
                        linux-image-6.1.0-49-amd64\n\
                        linux-image-6.12-cloud-amd64\n\
                        linux-image-6.12.100+deb12-cloud-amd64\n\
                        linux-image-6.12.99+deb12-cloud-amd64\n";
        let newest = |series| newest_release(packages, series, Cpu::X86_64);
        assert_eq!(newest("6.1"), Some("6.1.0-47-cloud-amd64"));
        assert_eq!(newest("6.12"), Some("6.12.100+deb12-cloud-amd64"));
        assert_eq!(newest("6.6"), None);
    }
}
