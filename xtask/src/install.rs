//! Installing Debian packages, and tools in a folder that all checkouts share.
//!
//! Whatever is installed already is recognised without touching the network.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::command::{Checked, as_root, find_on_path};
use crate::cpu::Cpu;

/// Written last in a tool's folder, so that an interrupted install is done again.
const RECIPE_FILE: &str = ".recipe";

/// `$SAMPLER_TOOLS`, by default `sampler-dev` in the user's cache folder.
pub fn tools_folder() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    if let Some(folder) = variable("SAMPLER_TOOLS") {
        return Ok(path::absolute(folder)?);
    }
    let cache = variable("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no home folder: set SAMPLER_TOOLS")?;
    Ok(cache.join("sampler-dev"))
}

/// The folder of the tool `name`, which `install` creates unless `recipe` already made it.
pub fn tool(name: &str, recipe: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = tools_folder()?.join(name);
    let recipe_file = folder.join(RECIPE_FILE);
    let is_installed = || fs::read_to_string(&recipe_file).is_ok_and(|text| text == recipe);
    if is_installed() {
        return Ok(folder);
    }

    fs::create_dir_all(folder.parent().context("a tool needs a name")?)?;
    // Another checkout may be installing the same tool.
    let lock = File::create(folder.with_added_extension("lock"))?;
    lock.lock()?;
    if !is_installed() {
        eprintln!("installing {recipe} in {}", folder.display());
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        install(&folder).with_context(|| format!("cannot install {recipe}"))?;
        fs::write(&recipe_file, recipe)?;
    }
    Ok(folder)
}

/// Installs the conda-forge package `spec` as the tool `name`.
pub fn conda(name: &str, spec: &str, options: &[&str]) -> Result<PathBuf> {
    tool(name, spec, |prefix| {
        ensure!(has_micromamba(), "micromamba is not on PATH");
        Command::new("micromamba")
            .args(["create", "--quiet", "--yes", "--channel", "conda-forge"])
            .arg("--prefix")
            .arg(prefix)
            .args(options)
            .arg(spec)
            .run()
    })
}

/// Whether conda-forge's packages can be installed here.
pub fn has_micromamba() -> bool {
    find_on_path("micromamba").is_some()
}

/// Installs those of Debian's `packages` that are missing.
pub fn apt(packages: &[&str]) -> Result<()> {
    let missing: Vec<&str> = packages.iter().copied().filter(|package| !is_package_installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    ensure!(find_on_path("apt-get").is_some(), "there is no apt-get to install these Debian packages with: {names}");
    eprintln!("installing Debian packages: {names}");
    refresh_apt_lists()?;
    apt_get().args(["install", "--yes", "--no-install-recommends"]).args(&missing).run()
}

/// Whether this is Debian 12, some of whose programs are too old for the tests.
pub fn is_bookworm() -> bool {
    fs::read_to_string("/etc/os-release").unwrap_or_default().lines().any(|line| line == "VERSION_CODENAME=bookworm")
}

/// Unpacks `packages` from Debian 12's backports as the tool `name`.
pub fn backport(name: &str, packages: &[&str]) -> Result<PathBuf> {
    const SUITE: &str = "bookworm-backports";
    let packages: Vec<_> = packages.iter().map(|package| format!("{package}/{SUITE}")).collect();
    tool(name, &packages.join(" "), |folder| Suite::fetch(SUITE)?.unpack(&packages, folder))
}

/// The package lists of one of Debian's suites. The system's sources and packages stay as they are.
pub struct Suite(TempDir, Cpu);

impl Suite {
    pub fn fetch(name: &str) -> Result<Self> {
        Self::fetch_for(name, Cpu::THIS)
    }

    pub fn fetch_for(name: &str, cpu: Cpu) -> Result<Self> {
        let mirrors =
            Command::new("apt-get").args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"]).read()?;
        let archive = if name.ends_with("-security") { "/debian-security/" } else { "/debian/" };
        let mirror = mirrors.lines().find(|uri| uri.ends_with(archive)).context("apt has no Debian mirror")?;
        let suite = Self(tempfile::tempdir()?, cpu);
        fs::write(suite.0.path().join("private.list"), format!("deb {mirror} {name} main\n"))?;
        // An update empties its folder of lists of all else, unless it is told not to.
        suite.command("apt-get").args(["-qq", "update", "--no-list-cleanup"]).run()?;
        Ok(suite)
    }

    /// `apt-get` or `apt-cache`, for these lists alone.
    pub fn command(&self, program: &str) -> Command {
        let mut apt = Command::new(program);
        // Its download user cannot enter a private folder, and it would warn about that.
        apt.args(["-o", "APT::Sandbox::User=root", "-o", "Dir::Etc::SourceList=/dev/null"]);
        apt.args(["-o", "Dir::State::status=/dev/null"]);
        apt.args(["Architecture", "Architectures"].map(|key| format!("-oAPT::{key}={}", self.1.debian_name())));
        for setting in ["Dir::Etc::SourceParts", "Dir::State::Lists", "Dir::Cache"] {
            apt.arg("-o").arg(format!("{setting}={}", self.0.path().display()));
        }
        apt
    }

    /// Unpacks these packages, without those that they depend on, into `folder`.
    pub fn unpack(&self, packages: &[impl AsRef<OsStr>], folder: &Path) -> Result<()> {
        let downloads = tempfile::tempdir()?;
        self.command("apt-get").args(["-qq", "download"]).args(packages).current_dir(&downloads).run()?;
        for package in fs::read_dir(&downloads)? {
            Command::new("dpkg-deb").arg("--extract").args([&package?.path(), folder]).run()?;
        }
        Ok(())
    }
}

/// Fetches the package lists: a fresh machine has none, and old ones name withdrawn files.
fn refresh_apt_lists() -> Result<()> {
    apt_get().arg("update").run()
}

fn apt_get() -> Command {
    let mut apt_get = as_root("apt-get", &[("DEBIAN_FRONTEND", "noninteractive".into())]);
    apt_get.args(["-qq", "-o", "DPkg::Lock::Timeout=600"]);
    apt_get
}

fn is_package_installed(package: &str) -> bool {
    Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status}\n", package])
        .output()
        .is_ok_and(|output| String::from_utf8_lossy(&output.stdout).lines().any(|status| status == "installed"))
}
