//! The Debian package. Its control file and scripts are in `packaging/debian`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::VERSION;
use crate::command::Checked;
use crate::cpu::Cpu;
use crate::workspace;

pub const PROGRAMS: [&str; 2] = ["sampler", "strobeclient"];
const DOCS: &str = "usr/share/doc/sampler-profiler";
const PAGES: &str = "usr/share/man/man1";

/// Paths in the checkout, and the folders that they go to.
const COPIED: [(&str, &str); 10] = [
    ("packaging/debian/postinst", "DEBIAN"),
    ("packaging/debian/prerm", "DEBIAN"),
    ("packaging/debian/postrm", "DEBIAN"),
    ("packaging/debian/copyright", DOCS),
    ("packaging/sampler-agent.service", "usr/lib/systemd/system"),
    ("CONTRIBUTING.md", DOCS),
    ("LICENSE-APACHE", DOCS),
    ("LICENSE-MIT", DOCS),
    ("README.md", DOCS),
    ("docs", DOCS),
];

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/sampler"),
    ("fish", "usr/share/fish/vendor_completions.d/sampler.fish"),
    ("zsh", "usr/share/zsh/vendor-completions/_sampler"),
];

/// Packs the folder of `programs` into a package in `folder`, and returns its path.
pub fn build(cpu: Cpu, programs: &Path, notices: &Path, folder: &Path) -> Result<PathBuf> {
    // The pages and the completions come from a program that runs here.
    let sampler = &workspace::build_sampler()?;
    let scratch = tempfile::tempdir()?;
    let tree = scratch.path().join("tree");
    let place = |path: &str| -> Result<PathBuf> {
        let path = tree.join(path);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(path)
    };

    for name in PROGRAMS {
        fs::copy(programs.join(name), place(&format!("usr/bin/{name}"))?)?;
    }
    for (source, folder) in COPIED {
        copy_into(&workspace::root().join(source), &tree.join(folder))?;
    }
    copy_into(notices, &tree.join(DOCS))?;
    for (shell, path) in COMPLETIONS {
        fs::write(place(path)?, Command::new(sampler).args(["completions", shell]).read()?)?;
    }
    add_pages(sampler, &tree.join(PAGES))?;
    fs::write(place("DEBIAN/control")?, control(cpu, &tree)?)?;

    // The builder's umask must not reach the package.
    Command::new("chmod").args(["-R", "u=rwX,go=rX,a-s"]).arg(&tree).run()?;
    let package = folder.join(format!("sampler-profiler_{VERSION}_{}.deb", cpu.debian_name()));
    // Debian 11's dpkg cannot read zstd, which is Ubuntu's default.
    Command::new("dpkg-deb").args(["--root-owner-group", "-Zxz", "-z3", "--build"]).args([&tree, &package]).read()?;
    Ok(package)
}

fn copy_into(source: &Path, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    Command::new("cp").arg("--recursive").args([source, folder]).run()
}

fn add_pages(sampler: &Path, folder: &Path) -> Result<()> {
    Command::new(sampler).arg("man-pages").arg(folder).run()?;
    Command::new("gzip").args(["--best", "--no-name", "--recursive"]).arg(folder).run()?;
    Ok(symlink("sampler-strobeclient.1.gz", folder.join("strobeclient.1.gz"))?)
}

fn control(cpu: Cpu, tree: &Path) -> Result<String> {
    let usage = Command::new("du").args(["-sk", "--apparent-size"]).arg(tree).read()?;
    let kilobytes = usage.split_whitespace().next().context("du gave no size")?;

    let template = fs::read_to_string(workspace::root().join("packaging/debian/control"))?;
    Ok(template.replace("@VERSION@", VERSION).replace("@CPU@", cpu.debian_name()).replace("@SIZE@", kilobytes))
}
