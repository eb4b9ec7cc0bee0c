//! The guest's whole file system: busybox, `sampler`, the targets, and Debian's xz and Python.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{Machine, foreign_root};
use crate::command::Checked;
use crate::cpu::Cpu;
use crate::toolbox::{DEBIAN_PYTHON, python_headers};
use crate::{dist, workspace};

const NATIVE_TARGETS: [&str; 11] = [
    "tests/targets/split.c",
    "tests/targets/memory/sizes.c",
    "tests/targets/waits/shares.c",
    "tests/targets/fairness/periodic.c",
    "tests/targets/counters/faults.c",
    "tests/targets/counters/pingpong.c",
    "tests/targets/counters/sleepers.c",
    "tests/targets/counters/syscalls.c",
    "tests/targets/counters/tour.c",
    "xtask/assets/guest/deep.c",
    "xtask/assets/guest/fork_exec.c",
];

const ARM64_TARGETS: [&str; 3] =
    ["tests/targets/backends/sensitive.c", "tests/targets/frames/vdso.c", "xtask/assets/guest/arm64_frames.c"];

/// Builds the archive of a guest that makes the recordings for `checks`, in `scratch`, and returns its path.
pub(super) fn build(machine: Machine, pmu_module: Option<&Path>, checks: &[&str], scratch: &Path) -> Result<PathBuf> {
    let tree = Tree(scratch.join("root"), machine.cpu());
    let assets = workspace::root().join("xtask/assets/guest");
    let (script, python_headers) = match machine {
        Machine::WithoutPmu => ("clock.sh", add_own_programs(&tree, checks)?),
        Machine::WithSimulatedPmu => ("pmu.sh", add_own_programs(&tree, checks)?),
        Machine::Arm64 => ("arm64.sh", add_arm64_programs(&tree, scratch)?),
    };
    for (file, in_guest) in [("init", "/init"), ("clock.sh", "/clock.sh"), (script, "/script")] {
        tree.copy(&assets.join(file), in_guest)?;
    }
    fs::write(tree.place("/checks")?, checks.join(" "))?;
    fs::write(tree.place("/capabilities")?, capabilities_of_daemonset()?)?;
    pmu_module.iter().try_for_each(|module| tree.copy(module, "/fake_pmu.ko"))?;
    tree.compile("xtask/assets/guest/old_uname.c", "/app/old_uname.so")?.args(["-shared", "-fPIC"]).run()?;
    NATIVE_TARGETS.into_iter().try_for_each(|source| tree.add_native_target(source))?;
    add_python_targets(&tree, &python_headers)?;

    let archive = scratch.join("initramfs.cpio");
    Command::new("sh")
        .arg("-c")
        .arg(r#"find . | cpio --quiet --create --format=newc --owner=0:0 > "$0""#)
        .arg(&archive)
        .current_dir(&tree.0)
        .run()?;
    fs::remove_dir_all(tree.0)?;
    Ok(archive)
}

/// As `setpriv` takes them.
fn capabilities_of_daemonset() -> Result<String> {
    let manifest = fs::read_to_string(workspace::root().join("packaging/daemonset.yaml"))?;
    let list = manifest.lines().find_map(|line| line.trim().strip_prefix("add: [")?.strip_suffix(']'));
    Ok(format!("+{}", list.context("the DaemonSet adds no capabilities")?.to_lowercase().replace(", ", ",+")))
}

/// This machine's programs, and the `sampler` under test. Gives the folders of Python's headers.
fn add_own_programs(tree: &Tree, checks: &[&str]) -> Result<Vec<PathBuf>> {
    tree.copy(Path::new("/bin/busybox"), "/bin/busybox")?;
    tree.copy_program(&workspace::sampler_under_test()?, "/bin/sampler")?;
    if checks.contains(&"static") {
        dist::build_static(Cpu::THIS, &tree.place("/bare/sampler")?)?;
    }
    // Busybox's own `setpriv` cannot change the user.
    for program in ["/usr/bin/setpriv", "/usr/bin/xz", DEBIAN_PYTHON] {
        tree.copy_program(Path::new(program), program)?;
    }

    // With `-S`, start-up only imports the codecs, from the folder in which it finds `os.py`.
    let start_up_files = Command::new(DEBIAN_PYTHON)
        .arg("-c")
        .arg(
            "import os, encodings as e, encodings.ascii, encodings.utf_8\n\
             for module in os, e, e.aliases, e.ascii, e.utf_8: print(module.__file__)",
        )
        .read()?;
    for file in start_up_files.lines() {
        tree.copy(Path::new(file), file)?;
    }
    Ok(vec![python_headers(DEBIAN_PYTHON)?])
}

/// Debian's programs, and the three packages. Gives the folders of Python's headers.
fn add_arm64_programs(tree: &Tree, scratch: &Path) -> Result<Vec<PathBuf>> {
    let (root, packages) = (foreign_root::install(Cpu::Arm64)?, dist::build(Cpu::Arm64, scratch)?);
    Command::new("cp").arg("--archive").args([&root, &tree.0]).run()?;
    Command::new("dpkg-deb").arg("--extract").args([&packages.deb, &tree.0]).run()?;
    tree.copy(&packages.static_program, "/bare/sampler")?;
    let wheel = tree.place("/wheel")?;
    Command::new(DEBIAN_PYTHON).args(["-m", "zipfile", "--extract"]).args([&packages.wheel, &wheel]).run()?;
    // pip would install the wheel's programs so.
    Command::new("sh").args(["-c", "mv ./*.data/scripts bin && chmod +x bin/*"]).current_dir(wheel).run()?;
    ARM64_TARGETS.into_iter().try_for_each(|source| tree.add_native_target(source))?;
    let musl = root.join("usr/lib/aarch64-linux-musl");
    (tree.compile("tests/targets/split.c", "/app/split")?.args(["-static", "-nostdlib", "-nostdinc", "-isystem"]))
        .arg(root.join("usr/include/aarch64-linux-musl"))
        .args(["crt1.o", "crti.o", "libc.a", "crtn.o"].map(|file| musl.join(file)))
        .arg("-lgcc")
        .run()?;
    tree.copy(&workspace::root().join("xtask/assets/guest/traced.py"), "/app/traced.py")?;
    Ok(vec![root.join("usr/include"), root.join("usr/include").join(foreign_root::PYTHON)])
}

fn add_python_targets(tree: &Tree, headers: &[PathBuf]) -> Result<()> {
    let sources = workspace::root().join("tests/targets/python");
    for script in ["blocked.py", "callback.py", "split.py", "workload.py"] {
        tree.copy(&sources.join(script), Path::new("/app").join(script))?;
    }
    let mut cc = tree.compile("tests/targets/python/native.c", "/app/native.so")?;
    cc.args(["-shared", "-fPIC"]).args(headers.iter().flat_map(|folder| [Path::new("-I"), folder])).run()
}

/// The host's folder that becomes the guest's `/`, and the guest's CPU.
struct Tree(PathBuf, Cpu);

impl Tree {
    /// The host's path for a guest's absolute one, with its folder created.
    fn place(&self, in_guest: impl AsRef<Path>) -> Result<PathBuf> {
        let path = self.0.join(in_guest.as_ref().strip_prefix("/")?);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(path)
    }

    fn copy(&self, file: &Path, in_guest: impl AsRef<Path>) -> Result<()> {
        fs::copy(file, self.place(in_guest)?).with_context(|| format!("cannot copy {}", file.display()))?;
        Ok(())
    }

    fn compile(&self, source: &str, in_guest: impl AsRef<Path>) -> Result<Command> {
        let mut cc = self.1.tool("gcc")?;
        cc.args(["-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls"])
            .args((self.1 == Cpu::Arm64).then_some("-mbranch-protection=standard"))
            .args(["-D_GNU_SOURCE", "-DEMULATED", "-Itests/targets", source, "-o"])
            .arg(self.place(in_guest)?)
            .current_dir(workspace::root());
        Ok(cc)
    }

    /// It needs only the C library, which the other programs bring.
    fn add_native_target(&self, source: &str) -> Result<()> {
        self.compile(source, Path::new("/bin").join(Path::new(source).file_stem().context(source.to_owned())?))?.run()
    }

    fn copy_program(&self, program: &Path, in_guest: &str) -> Result<()> {
        self.copy(program, in_guest)?;
        // Cargo adds its own folders to the search path, and the guest's loader has none of them.
        let listing = Command::new("ldd").arg(program).env_remove("LD_LIBRARY_PATH").read()?;
        listing
            .split_whitespace()
            .filter(|word| word.starts_with('/'))
            .try_for_each(|library| self.copy(Path::new(library), library))
    }
}
