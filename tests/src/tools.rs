//! Where the binary under test, and the programs that tests use, are found.

use std::env;
use std::path::{Path, PathBuf};

/// The workspace's folder.
pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize().expect("find the checkout")
}

/// The binary under test: `$SAMPLER_BIN`, or the workspace's release build.
pub fn sampler_binary() -> PathBuf {
    let path = env::var_os("SAMPLER_BIN").map_or_else(|| checkout().join("target/release/sampler"), PathBuf::from);
    path.canonicalize()
        .unwrap_or_else(|error| panic!("{}: {error}; run `cargo build --release` or set SAMPLER_BIN", path.display()))
}

/// The folder into which `cargo xtask test` installs what Debian does not provide.
pub fn folder() -> PathBuf {
    if let Some(folder) = env::var_os("SAMPLER_TOOLS") {
        return folder.into();
    }
    env::var_os("XDG_CACHE_HOME")
        .filter(|cache| !cache.is_empty())
        .map(PathBuf::from)
        .unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"))
        .join("sampler-dev")
}

/// Looks for a program in the tools folder, then on `PATH`. An absolute path stands for itself.
pub fn find(name: &str) -> Option<PathBuf> {
    let installed = ["go", "inferno", "node"].map(|tool| folder().join(tool).join("bin"));
    let path = env::var_os("PATH").unwrap_or_default();
    installed
        .into_iter()
        .chain(env::split_paths(&path))
        .map(|folder| folder.join(name))
        .find(|candidate| candidate.is_file())
}

/// A program that the test has declared as a need.
pub fn path(name: &str) -> PathBuf {
    find(name).unwrap_or_else(|| panic!("{name} is missing, and not among the test's needs"))
}

/// Looks for the interpreter installed as `python/VERSION` in the tools folder.
pub fn find_python(version: &str) -> Option<PathBuf> {
    let interpreter = folder().join("python").join(version).join("bin/python3");
    interpreter.is_file().then_some(interpreter)
}

/// An interpreter that the test has declared as a need.
pub fn python(version: &str) -> PathBuf {
    find_python(version).unwrap_or_else(|| panic!("Python {version} is missing, and not among the test's needs"))
}
