//! `cargo install` and `pip install` from a git URL. Both build the last commit, not the working tree.

use std::process::Command;

use sampler_tests::{Need, Scratch, Test, test};

use super::{VENV, assert_package_records, assert_records_under_sudo, build_step, checkout, clean_venv, complete};
use crate::fixtures::recording_tests;

pub fn tests() -> Vec<Test> {
    let needs = ["cargo", "git", "sudo"].map(Need::Tool);
    recording_tests([test!(cargo_from_git), test!(pip_from_git, VENV)].map(|test| test.needing(&needs)))
}

/// A new repository of the committed tree. Cargo cannot clone the shallow checkout that CI may have.
/// Its own crates are set to build without optimization, which would take minutes.
fn repository_url(scratch: &Scratch) -> String {
    const SCRIPT: &str = r#"
        git -c safe.directory="$0" -C "$0" archive --output="$PWD/tree.tar" HEAD
        mkdir repository && cd repository && tar -xf ../tree.tar
        for name in $(cd crates && ls) ebpf profiler; do
            printf '[profile.release.package.sampler-%s]\nopt-level = 0\ndebug = false\n' "$name" >> Cargo.toml
        done
        git init --quiet && git add --all --force
        git -c user.name=test -c user.email=test@invalid commit --quiet --message=tree"#;
    complete(build_step(scratch, "sh").args(["-ec", SCRIPT]).arg(checkout()).env("GIT_CONFIG_GLOBAL", "/dev/null"));
    format!("file://{}", scratch.join("repository").display())
}

/// Starts from a copy of the checkout's release build, so that the dependencies are not compiled again.
fn complete_quickly(scratch: &Scratch, install: &mut Command) {
    const COPY: &str = r#"mkdir target && if [ -d "$0" ]; then cp --archive --reflink=auto "$0" target; fi"#;
    complete(build_step(scratch, "sh").args(["-ec", COPY]).arg(checkout().join("target/release")));
    complete(install.env("CARGO_TARGET_DIR", scratch.join("target")));
}

fn cargo_from_git(scratch: &Scratch) {
    let url = repository_url(scratch);
    let arguments = ["install", "--locked", "--git", &url, "sampler-profiler", "--root", "installed"];
    complete_quickly(scratch, build_step(scratch, "cargo").args(arguments));
    assert_records_under_sudo(scratch, &scratch.join("installed/bin"));
}

fn pip_from_git(scratch: &Scratch) {
    let (url, programs) = (repository_url(scratch), clean_venv(scratch));
    complete_quickly(scratch, build_step(scratch, programs.join("pip")).args(["install", &format!("git+{url}")]));
    assert_records_under_sudo(scratch, &programs);
    assert_package_records(scratch, &programs);
}
