//! `cargo install` and `pip install` from a git URL. Both build the last commit, not the working tree.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::process::Command;

use sampler_tests::{Need, Scratch, Test, test, tools};

use super::{VENV, assert_package_records, assert_records_under_sudo};
use super::{build_step, builder, checkout, clean_venv, complete};
use crate::fixtures::recording_tests;

pub fn tests() -> Vec<Test> {
    let needs = ["cargo", "git", "sudo"].map(Need::Tool);
    recording_tests([test!(cargo_from_git), test!(pip_from_git, VENV)].map(|test| test.needing(&needs)))
}

/// A new repository of the committed tree. Cargo cannot clone the shallow checkout that CI may have.
fn repository_url(scratch: &Scratch) -> String {
    const SCRIPT: &str = r#"
        git -c safe.directory="$0" -C "$0" archive --output="$PWD/tree.tar" HEAD
        mkdir repository && cd repository && tar -xf ../tree.tar
        git init --quiet && git add --all --force
        git -c user.name=test -c user.email=test@invalid commit --quiet --message=tree"#;
    complete(build_step(scratch, "sh").args(["-ec", SCRIPT]).arg(checkout()).env("GIT_CONFIG_GLOBAL", "/dev/null"));
    format!("file://{}", scratch.join("repository").display())
}

/// Builds without optimization, in a folder that keeps the compiled dependencies for the next test.
fn complete_quickly(install: &mut Command) {
    let target = tools::folder().join("install-target");
    fs::create_dir_all(&target).unwrap();
    let (user, group) = builder();
    chown(&target, Some(user), Some(group)).unwrap();
    // Other checkouts share the folder.
    let lock = File::open(&target).unwrap();
    lock.lock().unwrap();

    // Our own crates come from a new path each time, and so would pile up.
    let built = ["release", "release/deps"].into_iter().flat_map(|folder| fs::read_dir(target.join(folder)));
    for entry in built.flatten().map(Result::unwrap) {
        if ["sampler", "strobeclient"].iter().any(|own| entry.file_name().to_string_lossy().contains(own)) {
            fs::remove_file(entry.path()).unwrap();
        }
    }
    install.envs([("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0"), ("CARGO_PROFILE_RELEASE_DEBUG", "false")]);
    complete(install.env("CARGO_TARGET_DIR", target));
}

fn cargo_from_git(scratch: &Scratch) {
    let url = repository_url(scratch);
    let arguments = ["install", "--locked", "--git", &url, "sampler-profiler", "--root", "installed"];
    complete_quickly(build_step(scratch, "cargo").args(arguments));
    assert_records_under_sudo(scratch, &scratch.join("installed/bin"));
}

fn pip_from_git(scratch: &Scratch) {
    let (url, programs) = (repository_url(scratch), clean_venv(scratch));
    complete_quickly(build_step(scratch, programs.join("pip")).args(["install", &format!("git+{url}")]));
    assert_records_under_sudo(scratch, &programs);
    assert_package_records(scratch, &programs);
}
