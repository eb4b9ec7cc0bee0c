//! Compiling the programs in `tests/targets`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Scratch, run, tools};

/// The path of a file below `tests/targets`.
pub fn target_source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("targets").join(name)
}

/// One compilation. C and C++ are optimized, with debug data and without frame pointers.
pub struct Build<'a> {
    scratch: &'a Scratch,
    source: PathBuf,
    compiler: Option<&'a str>,
    flags: Vec<String>,
    output: PathBuf,
}

impl<'a> Build<'a> {
    /// The source's ending picks the compiler, and its stem names the output.
    pub fn new(scratch: &'a Scratch, source: &str) -> Self {
        let source = target_source(source);
        let output = scratch.join(source.file_stem().expect("a source has a name"));
        Self { scratch, source, compiler: None, flags: Vec::new(), output }
    }

    /// Uses another C compiler than `gcc`.
    #[must_use]
    pub fn compiler(mut self, compiler: &'a str) -> Self {
        self.compiler = Some(compiler);
        self
    }

    /// Adds flags, which override the defaults.
    #[must_use]
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(ToString::to_string));
        self
    }

    /// Builds a shared library.
    #[must_use]
    pub fn shared(self) -> Self {
        self.flags(&["-shared", "-fPIC"])
    }

    /// Names the output, relative to the scratch folder.
    #[must_use]
    pub fn output(mut self, name: &str) -> Self {
        self.output = self.scratch.join(name);
        self
    }

    /// Compiles, and returns the output's absolute path.
    #[track_caller]
    pub fn compile(self) -> PathBuf {
        let mut command = match self.source.extension().and_then(|ending| ending.to_str()) {
            Some("go") => self.go_command(),
            Some("rs") => self.rust_command(),
            Some("cpp") => self.c_command("g++"),
            _ => self.c_command("gcc"),
        };
        run(&mut command).expect_status(0);
        self.output
    }

    fn c_command(&self, default_compiler: &str) -> Command {
        let compiler = tools::path(self.compiler.unwrap_or(default_compiler));
        let mut command = self.scratch.command(compiler);
        command
            .args(["-O2", "-g", "-fomit-frame-pointer", "-pthread"])
            // A tail call removes the caller from the stack, and tests expect what the source says.
            .arg("-fno-optimize-sibling-calls")
            .args(["-Wall", "-D_GNU_SOURCE", "-I"])
            .arg(target_source(""))
            .arg("-o")
            .args([&self.output, &self.source])
            .args(&self.flags);
        command
    }

    fn rust_command(&self) -> Command {
        let mut command = self.scratch.command(tools::path("rustc"));
        command.args(["--edition=2024", "-Copt-level=2", "-o"]).args([&self.output, &self.source]).args(&self.flags);
        command
    }

    fn go_command(&self) -> Command {
        let mut command = self.scratch.command(tools::path("go"));
        command
            .envs([("CGO_ENABLED", "0"), ("GOTOOLCHAIN", "local")])
            .arg("build")
            .args(&self.flags)
            .arg("-o")
            .args([&self.output, &self.source]);
        command
    }
}
