//! Debian's cloud kernels, unpacked into the tools folder and never installed on the host.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::Checked;
use crate::install;

const IMAGE: &str = "vmlinuz";

/// The image of the newest kernel of `series` at the time when it was first asked for.
pub fn install(series: &str) -> Result<PathBuf> {
    let recipe = format!("Debian's cloud kernel {series}");
    let folder = install::tool(&format!("kernel/{series}"), &recipe, |folder| {
        install::refresh_apt_lists()?;
        let names = Command::new("apt-cache").args(["pkgnames", "linux-image-"]).read()?;
        let release = newest_release(&names, series).context("apt has no such kernel")?;
        fs::create_dir(folder)?;
        unpack(release, &folder.join(IMAGE))
    })?;
    Ok(folder.join(IMAGE))
}

fn unpack(release: &str, image: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    Command::new("apt-get")
        // Its download user cannot enter a private folder, and it would warn about that.
        .args(["-qq", "-o", "APT::Sandbox::User=root", "download"])
        .arg(format!("linux-image-{release}"))
        .current_dir(scratch.path())
        .run()?;
    let package = fs::read_dir(scratch.path())?.next().context("apt-get downloaded nothing")??;
    Command::new("dpkg-deb").arg("--extract").args([&package.path(), scratch.path()]).run()?;
    fs::copy(scratch.path().join(format!("boot/vmlinuz-{release}")), image)?;
    Ok(())
}

/// Picks from package names, one a line, a release such as `6.1.0-47-cloud-amd64`.
fn newest_release<'a>(packages: &'a str, series: &str) -> Option<&'a str> {
    // The dot leaves out both 6.12 when 6.1 is meant, and the series' empty metapackage.
    let prefix = format!("{series}.");
    packages
        .lines()
        .filter_map(|package| package.strip_prefix("linux-image-"))
        .filter(|release| release.starts_with(&prefix) && release.ends_with("-cloud-amd64"))
        .max_by_key(|release| {
            release
                .split(|character: char| !character.is_ascii_digit())
                .filter_map(|digits| digits.parse().ok())
                .collect::<Vec<u32>>()
        })
}

#[cfg(test)]
mod tests {
    use super::newest_release;

    #[test]
    fn the_newest_release_is_found_by_number_within_its_series() {
        let packages = "linux-image-6.1.0-9-cloud-amd64\n\
                        linux-image-6.1.0-47-cloud-amd64\n\
                        linux-image-6.1.0-48-cloud-amd64-dbg\n\
                        linux-image-6.1.0-49-amd64\n\
                        linux-image-6.12-cloud-amd64\n\
                        linux-image-6.12.100+deb12-cloud-amd64\n\
                        linux-image-6.12.99+deb12-cloud-amd64\n";
        let newest = |series| newest_release(packages, series);
        assert_eq!(newest("6.1"), Some("6.1.0-47-cloud-amd64"));
        assert_eq!(newest("6.12"), Some("6.12.100+deb12-cloud-amd64"));
        assert_eq!(newest("6.6"), None);
    }
}
