//! Building the Python package's wheel, and testing it in clean virtual environments.

use std::ffi::OsString;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};

use crate::command::{Checked, as_root};
use crate::cpu::Cpu;
use crate::dist::old_glibc;
use crate::{install, toolbox, workspace};

const TESTS: &str = "python/tests";
const EXTENSION: &str = "python/sampler/_tracing/_native.abi3.so";
const WITH_UVLOOP: &[&str] = &["pytest", "uvloop"];
/// The tests that need PyTorch, or that go deep enough into the interpreter to differ between the oldest and the newest.
const FOR_EACH_VERSION: &[&str] =
    &["test_compilers", "test_docs", "test_logs", "test_memory", "test_tasks", "test_trace_", "test_tracing"];
const PYTEST_FOUND_NO_TESTS: i32 = 5;

/// An interpreter to test on.
struct Base {
    name: &'static str,
    python: PathBuf,
    /// Whether the tests also see the packages that came with it.
    has_packages: bool,
    /// What the tests need from PyPI.
    requirements: &'static [&'static str],
    /// What a run of all tests runs here, by parts of their names. Empty for everything.
    unless_named: &'static [&'static str],
}

/// Puts the package's extension module beside its source, as pip would.
pub fn build_extension(cpu: Cpu, link_options: &[String]) -> Result<()> {
    let mut python = Command::new("python3");
    cpu.build_with(workspace::as_if_outside_cargo(&mut python))?;
    python.arg("packaging/wheel_backend.py").args(link_options).run()
}

/// Builds the wheel from the same compiled crate as `cargo build --release`, and returns its path.
pub fn build(cpu: Cpu) -> Result<PathBuf> {
    let folder = emptied(&format!("wheel-{}", cpu.name()))?;
    // Without conda-forge's old glibc, the wheel is for machines like this one.
    let link_options = if install::has_micromamba() { old_glibc::link_options(cpu)? } else { Vec::new() };
    build_extension(cpu, &link_options)?;
    let mut maturin = Command::new(toolbox::venv_with("maturin", &["maturin==1.16.0"])?.join("bin/maturin"));
    cpu.build_with(maturin.env("MATURIN_NO_MISSING_BUILD_BACKEND_WARNING", "1"))?;
    workspace::as_if_outside_cargo(&mut maturin).args(["build", "--release", "--out"]).arg(&folder);
    if !link_options.is_empty() {
        maturin.args(["--compatibility", old_glibc::WHEEL_TAG, "--"]).args(link_options);
    }
    let built = maturin.run();
    if cpu != Cpu::THIS {
        // This machine's Python could not load it from the checkout.
        fs::remove_file(workspace::root().join(EXTENSION))?;
    }
    built?;
    Ok(fs::read_dir(&folder)?.next().context("maturin built no wheel")??.path())
}

/// Runs the tests whose name holds one of `filters`, as root, and returns each interpreter's failure.
pub fn test(filters: &[String], variables: &[(&str, OsString)]) -> Result<Vec<anyhow::Error>> {
    let wanted = filters_that_match(filters)?;
    if wanted.is_empty() && !filters.is_empty() {
        return Ok(Vec::new());
    }
    let wheel = build(Cpu::THIS)?;
    // The wheel's own program and modules are under test, and root must leave no files behind.
    let mut variables = variables.to_vec();
    variables.extend([("SAMPLER_BIN", "".into()), ("PYTHONPATH", "".into()), ("PYTHONDONTWRITEBYTECODE", "1".into())]);
    variables.push(("SAMPLER_WHEEL", wheel.clone().into()));

    let test_on = |base: &Base| {
        let names = if filters.is_empty() { base.unless_named } else { &wanted };
        let Output { status, stdout, stderr } = as_root(venv_with_wheel(base, &wheel)?, &variables)
            .args(["-m", "pytest", "--quiet", "-k", &names.join(" or ")])
            .current_dir(workspace::root())
            .output()?;
        eprintln!("pytest on {}:\n{}", base.name, String::from_utf8_lossy(&[stdout, stderr].concat()));
        let is_filtered_out = !wanted.is_empty() && status.code() == Some(PYTEST_FOUND_NO_TESTS);
        ensure!(status.success() || is_filtered_out, "pytest failed on {} ({status})", base.name);
        Ok(())
    };
    let bases = bases()?;
    // These tests go by each thread's own CPU time, so they can run side by side.
    eprintln!("testing the wheel on {} interpreters at once", bases.len());
    thread::scope(|scope| {
        let runs: Vec<_> = bases.iter().map(|base| scope.spawn(|| test_on(base))).collect();
        Ok(runs.into_iter().filter_map(|run| run.join().unwrap_or_else(|panic| resume_unwind(panic)).err()).collect())
    })
}

/// Those that name a test or its file. With none, there is no need to build and install the wheel.
fn filters_that_match(filters: &[String]) -> Result<Vec<&str>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(workspace::root().join(TESTS))? {
        let entry = entry?;
        let file = entry.file_name().to_string_lossy().into_owned();
        if file.starts_with("test_") {
            let source = fs::read_to_string(entry.path())?;
            let functions = source.lines().filter_map(|line| line.strip_prefix("def ")?.split('(').next());
            names.extend(functions.filter(|name| name.starts_with("test_")).map(str::to_owned));
            names.push(file);
        }
    }
    Ok(filters.iter().map(String::as_str).filter(|filter| names.iter().any(|name| name.contains(filter))).collect())
}

/// The oldest and the newest CPython, and between them the one that has PyTorch.
fn bases() -> Result<Vec<Base>> {
    if !install::has_micromamba() {
        ensure!(env::var_os("CI").is_none(), "micromamba is not on PATH, so the wheel cannot be tested");
        eprintln!("not run, for want of micromamba: the Python package's tests on conda-forge's interpreters");
        return Ok(vec![Base {
            name: "debian",
            python: toolbox::DEBIAN_PYTHON.into(),
            has_packages: false,
            requirements: WITH_UVLOOP,
            unless_named: &[],
        }]);
    }
    let [oldest, .., newest] = toolbox::PYTHON_VERSIONS;
    let plain = |name, requirements| {
        anyhow::Ok(Base {
            name,
            python: toolbox::conda_python(name)?,
            has_packages: false,
            requirements,
            unless_named: &[],
        })
    };
    let pytorch = Base {
        name: "pytorch",
        python: toolbox::pytorch()?.join("bin/python"),
        has_packages: true,
        requirements: WITH_UVLOOP,
        unless_named: FOR_EACH_VERSION,
    };
    // uvloop has no wheel for the newest.
    Ok(vec![plain(oldest, WITH_UVLOOP)?, pytorch, plain(newest, &["pytest"])?])
}

/// The interpreter of a new virtual environment, with the wheel and what its tests need.
fn venv_with_wheel(base: &Base, wheel: &Path) -> Result<PathBuf> {
    let folder = emptied(base.name)?;
    let system_packages = base.has_packages.then_some("--system-site-packages");
    Command::new(&base.python).args(["-m", "venv"]).args(system_packages).arg(&folder).run()?;
    let pip = |action| {
        let mut pip = Command::new(folder.join("bin/pip"));
        pip.args([action, "--quiet", "--disable-pip-version-check"]).args(base.requirements).env_remove("PYTHONPATH");
        pip
    };
    let download = |downloads: &Path| pip("download").arg("--dest").arg(downloads).run();
    let downloads = install::tool(&format!("pytest/{}", base.name), &base.requirements.join(" "), download)?;
    pip("install").args(["--no-index", "--find-links"]).arg(downloads).arg(wheel).run()?;
    Ok(folder.join("bin/python"))
}

fn emptied(name: &str) -> Result<PathBuf> {
    let folder = workspace::root().join("target/python").join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    Ok(folder)
}
