//! The builds of CPython that the tests run on, and starting a target on one.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sampler_tests::{Build, Need, Process, Record, Scratch, Test, run, target_source, text_of, tools};

/// A test's body, which is run once for each of several interpreters.
pub type Body = fn(&Scratch, &Python);

/// One build of CPython.
#[derive(Clone)]
pub struct Python {
    label: String,
    pub executable: PathBuf,
}

impl Python {
    /// conda-forge's: optimized with profiles, and linked statically.
    pub fn conda(version: &str) -> Self {
        let prefix = tools::folder().join("python").join(version);
        Self { label: format!("conda_{version}"), executable: prefix.join("bin/python") }
    }

    /// pyenv's: a shared libpython with debug data.
    pub fn pyenv(version: &str) -> Self {
        let versions = env::var_os("PYENV_ROOT")
            .map(PathBuf::from)
            .unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".pyenv"))
            .join("versions");
        let series = format!("{version}.");
        let release = fs::read_dir(&versions)
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .filter(|name| name.starts_with(&series))
            .max();
        let prefix = versions.join(release.as_deref().unwrap_or(version));
        Self { label: format!("pyenv_{version}"), executable: prefix.join("bin/python") }
    }

    /// Debian's: static, stripped and not position-independent.
    pub fn debian() -> Self {
        Self { label: "debian".into(), executable: "/usr/bin/python3".into() }
    }

    /// Debian's, through the virtual environment that has the packages from PyPI.
    pub fn with_packages() -> Self {
        Self { label: "debian_venv".into(), executable: tools::folder().join("venv/bin/python") }
    }

    /// Debian's, with the packages that generate code: Jinja, Jupyter's kernel and Nuitka.
    pub fn with_generators() -> Self {
        Self { label: "debian_venv".into(), executable: tools::folder().join("code-generators/bin/python") }
    }

    /// One build of each supported version.
    pub fn every_version() -> Vec<Self> {
        let with_gil = ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"];
        let versions = with_gil.into_iter().chain(["3.13t", "3.14t"]);
        versions.map(Self::conda).collect()
    }

    /// Every build of every supported version.
    pub fn every_build() -> Vec<Self> {
        let mut builds = Self::every_version();
        builds.extend(["3.8", "3.9", "3.10", "3.11", "3.12", "3.13"].map(Self::pyenv));
        builds.push(Self::debian());
        builds
    }

    /// A build for each way in which CPython ties its frames to the C stack.
    pub fn each_frame_design() -> Vec<Self> {
        vec![Self::pyenv("3.8"), Self::conda("3.10"), Self::debian(), Self::pyenv("3.13"), Self::conda("3.15")]
    }

    /// The test `name::interpreter`.
    pub fn test(self, name: &str, body: Body) -> Test {
        let need = Need::Tool(text_of(&self.executable).to_owned().leak());
        let name = format!("{name}::{}", self.label);
        Test::new(name, [need], move |scratch| body(scratch, &self))
    }

    /// The value of a Python expression, in which `sys` and `sysconfig` can be used.
    pub fn evaluate(&self, expression: &str) -> String {
        let program = format!("import sys, sysconfig; print({expression})");
        let outcome = run(Command::new(&self.executable).args(["-c", &program]));
        outcome.expect_status(0).stdout.trim_end().to_owned()
    }

    /// Whether code objects know their qualified name, which they do from 3.11.
    pub fn has_qualified_names(&self) -> bool {
        self.evaluate("sys.version_info >= (3, 11)") == "True"
    }

    /// Compiles the module `native`, where the targets will find it.
    pub fn build_native_module(&self, scratch: &Scratch) {
        let headers = self.evaluate("sysconfig.get_path('include')");
        Build::new(scratch, "python/native.c").shared().flags(&["-I", &headers]).output("native.so").compile();
    }

    /// Starts a target, by its name or by an absolute path, and waits until it is ready.
    pub fn start(&self, scratch: &Scratch, name: impl AsRef<Path>) -> Process {
        Process::ready(command(scratch, &self.executable).arg(script(name)))
    }
}

/// The test `name` on each of `interpreters`.
pub fn on_each(interpreters: impl IntoIterator<Item = Python>, name: &str, body: Body) -> Vec<Test> {
    let interpreters = interpreters.into_iter();
    interpreters.map(|python| python.test(name, body)).collect()
}

/// The path of a Python target.
pub fn script(name: impl AsRef<Path>) -> PathBuf {
    target_source("python").join(name)
}

/// A command in whose environment the targets find their modules.
pub fn command(scratch: &Scratch, program: &Path) -> Command {
    let mut command = scratch.command(program);
    command.envs(environment(scratch));
    command
}

/// A short recording at a high rate, as each test is repeated for many interpreters. A COMMAND
/// gets the environment of [`command`].
pub fn record(scratch: &Scratch) -> Record<'_> {
    let record = Record::new(scratch).rate("--frequency", "1999");
    let variables = environment(scratch).into_iter();
    variables.fold(record, |record, (name, value)| record.env(name, value))
}

/// [`record`], for a target that runs for ever.
pub fn record_briefly(scratch: &Scratch) -> Record<'_> {
    record(scratch).seconds(0.6)
}

fn environment(scratch: &Scratch) -> [(&'static str, String); 3] {
    let sources = target_source("python");
    let module_folders = [text_of(scratch.path()), text_of(&sources)];
    [("PYTHONPATH", module_folders.join(":")), ("PYTHONDONTWRITEBYTECODE", "1".into()), ("PYTHONUTF8", "1".into())]
}
