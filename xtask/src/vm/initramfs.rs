//! The guest's whole file system: busybox, `sampler`, the targets, and Debian's xz and Python.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::Checked;
use crate::toolbox::{DEBIAN_PYTHON, python_headers};
use crate::{dist, workspace};

const NATIVE_TARGETS: [&str; 10] = [
    "tests/targets/split.c",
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

/// Builds the archive of a guest that makes the recordings for `checks`, in `scratch`, and returns its path.
pub fn build(sampler: &Path, pmu_module: Option<&Path>, checks: &[&str], scratch: &Path) -> Result<PathBuf> {
    let tree = Tree(scratch.join("root"));
    let assets = workspace::root().join("xtask/assets/guest");
    tree.copy(&assets.join("init"), "/init")?;
    tree.copy(&assets.join(if pmu_module.is_some() { "pmu.sh" } else { "clock.sh" }), "/script")?;
    fs::write(tree.place("/checks")?, checks.join(" "))?;
    fs::write(tree.place("/capabilities")?, capabilities_of_daemonset()?)?;
    pmu_module.iter().try_for_each(|module| tree.copy(module, "/fake_pmu.ko"))?;
    tree.copy(Path::new("/bin/busybox"), "/bin/busybox")?;
    tree.copy_program(sampler, "/bin/sampler")?;
    if checks.contains(&"static") {
        dist::build_static(crate::cpu::Cpu::THIS, &tree.place("/bare/sampler")?)?;
    }
    tree.copy_program(Path::new("/usr/bin/xz"), "/usr/bin/xz")?;
    compile("xtask/assets/guest/old_uname.c", &tree.place("/app/old_uname.so")?).args(["-shared", "-fPIC"]).run()?;
    // Busybox's own cannot change the user.
    tree.copy_program(Path::new("/usr/bin/setpriv"), "/usr/bin/setpriv")?;
    add_native_targets(&tree)?;
    add_python_target(&tree)?;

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

fn add_native_targets(tree: &Tree) -> Result<()> {
    for source in NATIVE_TARGETS {
        let name = Path::new(source).file_stem().context(source)?;
        let program = tree.place(Path::new("/bin").join(name))?;
        compile(source, &program).run()?;
        tree.copy_libraries_of(&program)?;
    }
    Ok(())
}

fn add_python_target(tree: &Tree) -> Result<()> {
    tree.copy_program(Path::new(DEBIAN_PYTHON), DEBIAN_PYTHON)?;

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

    let sources = workspace::root().join("tests/targets/python");
    for script in ["blocked.py", "callback.py", "split.py", "workload.py"] {
        tree.copy(&sources.join(script), Path::new("/app").join(script))?;
    }
    let extension = tree.place("/app/native.so")?;
    compile("tests/targets/python/native.c", &extension)
        .args(["-shared", "-fPIC", "-I"])
        .arg(python_headers(DEBIAN_PYTHON)?)
        .run()
}

fn compile(source: &str, output: &Path) -> Command {
    let mut cc = Command::new("cc");
    cc.args(["-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls"])
        .args(["-D_GNU_SOURCE", "-DEMULATED", "-Itests/targets", source, "-o"])
        .arg(output)
        .current_dir(workspace::root());
    cc
}

/// The host's folder that becomes the guest's `/`.
struct Tree(PathBuf);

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

    fn copy_program(&self, program: &Path, in_guest: &str) -> Result<()> {
        self.copy(program, in_guest)?;
        self.copy_libraries_of(program)
    }

    fn copy_libraries_of(&self, program: &Path) -> Result<()> {
        // Cargo adds its own folders to the search path, and the guest's loader has none of them.
        let listing = Command::new("ldd").arg(program).env_remove("LD_LIBRARY_PATH").read()?;
        listing
            .split_whitespace()
            .filter(|word| word.starts_with('/'))
            .try_for_each(|library| self.copy(Path::new(library), library))
    }
}
