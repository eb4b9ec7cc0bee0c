//! A test's own folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Outcome, run, tools};

/// A temporary folder. It is removed when the test passes and kept for inspection when it fails.
pub struct Scratch(TempDir);

impl Scratch {
    pub(crate) fn create() -> Self {
        // Some targets run as another user, who must be able to reach them.
        let folder = tempfile::Builder::new()
            .prefix("sampler-test-")
            .permissions(fs::Permissions::from_mode(0o755))
            .tempdir_in(std::env::temp_dir().canonicalize().expect("find TMPDIR"))
            .expect("create a scratch folder");
        Self(folder)
    }

    /// The folder itself.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The absolute path of a name in the folder.
    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }

    /// Creates a subfolder, with its parents.
    pub fn folder(&self, name: impl AsRef<Path>) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(&path).expect("create a subfolder");
        path
    }

    /// Creates or overwrites a file.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::write(&path, contents).expect("write a scratch file");
        path
    }

    /// The names in the folder, sorted.
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.path())
            .expect("list the scratch folder")
            .map(|entry| entry.expect("read a folder entry").file_name())
            .map(|name| name.to_string_lossy().into_owned())
            .collect();
        names.sort();
        names
    }

    /// A command that runs in the folder and asks no debug server that the user has configured.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(self.path())
            .env("DEBUGINFOD_CACHE_PATH", self.join("debuginfod-cache"))
            .env_remove("DEBUGINFOD_URLS")
            // Where a test starts an agent, it is this one. The machine's own is never used.
            .env("SAMPLER_SOCKET", self.join("agent.sock"))
            // `cargo xtask test` may itself run under sudo, which would change who runs a COMMAND.
            .env_remove("SUDO_UID")
            .env_remove("SUDO_GID")
            .env_remove("SUDO_USER");
        command
    }

    /// Runs a tool in the folder, and requires it to succeed.
    #[track_caller]
    pub fn run_tool(&self, tool: &str, arguments: &[&str]) -> Outcome {
        run(self.command(tools::path(tool)).args(arguments)).expect_status(0)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("the test's files are kept in {}", self.path().display());
        }
    }
}

/// The contents of a file that must exist and be UTF-8.
#[track_caller]
pub fn read_text(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    match fs::read_to_string(path) {
        Ok(text) => text,
        Err(error) => panic!("cannot read {}: {error}", path.display()),
    }
}

/// A path as a command-line argument.
pub fn text_of(path: &Path) -> &str {
    path.to_str().expect("test paths are UTF-8")
}
