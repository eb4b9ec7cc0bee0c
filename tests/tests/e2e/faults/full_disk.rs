//! An output that fails costs neither the recording, the other outputs nor an older file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use sampler_tests::{Need, Outcome, Process, Scratch, Stacks, Test, read_text, run, sampler, test, tools};

use super::names_in;
use crate::fixtures::{assert_profile_of_split, build_split};

pub fn tests() -> Vec<Test> {
    let tests = [
        test!(a_full_disk_costs_no_recording),
        test!(nor_does_a_full_temporary_and_current_folder),
        test!(nor_does_a_limit_on_file_sizes),
        test!(files_stay_whole_where_none_can_be_nameless),
        test!(a_result_that_cannot_be_printed_is_an_error),
        test!(a_comparison_is_saved_elsewhere_too),
    ];
    tests.map(|test| test.needing(&[Need::Tool("unshare"), Need::Tool("nsenter"), Need::Tool("prlimit")])).into()
}

/// A mount namespace in which `full` has `a.html` and no room, and `/var/tmp` is the test's `spare`.
struct FullDisk<'a>(&'a Scratch, Process);

impl<'a> FullDisk<'a> {
    fn new(scratch: &'a Scratch) -> Self {
        let script = "mkdir full spare tmp && mount -t tmpfs -o size=4k none full && echo older > full/a.html \
            && mount --bind spare /var/tmp && echo ready && read cue";
        Self(scratch, Process::ready(scratch.command("unshare").args(["--mount", "sh", "-c", script])))
    }

    fn sampler_in(&self, folder: &str, temporary: &str) -> Command {
        let mut command = self.0.command("nsenter");
        command.args(["--mount", "--target", &self.1.pid().to_string(), "env", "-C"]).arg(self.0.join(folder));
        command.arg(tools::sampler_binary()).env("TMPDIR", self.0.join(temporary));
        command
    }

    #[track_caller]
    fn assert_as_before(&self) {
        let folder = PathBuf::from(format!("/proc/{}/cwd/full", self.1.pid()));
        assert_eq!(names_in(&folder), ["a.html"]);
        assert_eq!(read_text(folder.join("a.html")), "older\n");
    }
}

/// The one file in `folder` with this ending, which the error must name.
#[track_caller]
fn rescued(outcome: &Outcome, folder: &Path, ending: &str) -> PathBuf {
    let names: Vec<_> = names_in(folder).into_iter().filter(|name| name.ends_with(ending)).collect();
    assert_eq!(names.len(), 1, "{ending} in {folder:?}: {outcome}");
    outcome.assert_message("error", &[&names[0]]);
    folder.join(&names[0])
}

#[track_caller]
fn assert_whole_recording(scratch: &Scratch, path: &Path) {
    let folded = run(sampler(scratch).arg("report").arg(path).args(["-o", "-"])).expect_status(0).stdout;
    assert_profile_of_split(&folded);
    Stacks::parse(&folded).assert_share("fifth", 5.0..=40.0, |stack| stack.has("fifth"));
    assert_eq!(fs::metadata(path).unwrap().mode() & 0o777, 0o600);
}

const RECORD: [&str; 5] = ["-F", "999", "--", "./split", "300"];

fn a_full_disk_costs_no_recording(scratch: &Scratch) {
    build_split(scratch);
    let disk = FullDisk::new(scratch);
    let options = ["-o", "full/a.html", "-o", "b.folded", "-o", "b.html", "--focus", "half"];
    let outcome = run(disk.sampler_in(".", "tmp").args(options).args(RECORD)).expect_status(1);
    outcome.assert_message("error", &["full/a.html", "no space left"]);
    disk.assert_as_before();
    Stacks::parse(&read_text(scratch.join("b.folded"))).assert_all("in focus", |stack| stack.has("half"));
    assert_whole_recording(scratch, &rescued(&outcome, &scratch.join("tmp"), ".pb.gz"));
    assert!(read_text(rescued(&outcome, &scratch.join("tmp"), ".html")) == read_text(scratch.join("b.html")));
}

fn nor_does_a_full_temporary_and_current_folder(scratch: &Scratch) {
    build_split(scratch);
    let disk = FullDisk::new(scratch);
    let arguments = ["-o", "a.pb.gz", "-F", "999", "--", "../split", "300"];
    let outcome = run(disk.sampler_in("full", "full").args(arguments)).expect_status(1);
    outcome.assert_message("error", &["a.pb.gz", "no space left", "/var/tmp/"]);
    disk.assert_as_before();
    assert_whole_recording(scratch, &rescued(&outcome, &scratch.join("spare"), ".pb.gz"));
}

/// The kernel's signal for this would end `sampler`.
fn nor_does_a_limit_on_file_sizes(scratch: &Scratch) {
    build_split(scratch);
    let mut command = scratch.command("prlimit");
    command.arg("--fsize=20000").arg(tools::sampler_binary()).env("TMPDIR", scratch.folder("tmp"));
    let outcome = run(command.args(["-o", "a.html"]).args(RECORD)).expect_status(1);
    outcome.assert_message("error", &["a.html", "too large"]);
    assert_whole_recording(scratch, &rescued(&outcome, &scratch.join("tmp"), ".pb.gz"));
    assert_eq!(scratch.names(), ["split", "tmp"]);
}

fn a_comparison_is_saved_elsewhere_too(scratch: &Scratch) {
    let disk = FullDisk::new(scratch);
    scratch.write("base.folded", "main;parse 500\nmain;sort 500\n");
    scratch.write("new.folded", "main;parse 900\nmain;sort 500\n");
    let arguments = ["diff", "base.folded", "new.folded", "-o", "full/a.html", "-o", "b.html"];
    let outcome = run(disk.sampler_in(".", "tmp").args(arguments)).expect_status(1);
    disk.assert_as_before();
    assert!(read_text(rescued(&outcome, &scratch.join("tmp"), ".html")) == read_text(scratch.join("b.html")));
}

/// With no `/proc`, as on a file system with no `O_TMPFILE`, a draft needs a hidden name.
fn files_stay_whole_where_none_can_be_nameless(scratch: &Scratch) {
    let disk = FullDisk::new(scratch);
    scratch.write("in.folded", "main;parse 500\n");
    scratch.write("old.folded", "older\n");
    let script = r#"cd "$1" && mount -t tmpfs none /proc &&
        TMPDIR=tmp "$0" report in.folded -o full/a.html -o old.folded -o b.html"#;
    let mut command = scratch.command("nsenter");
    command.args(["--mount", "--target", &disk.1.pid().to_string(), "unshare", "--mount", "sh", "-c", script]);
    let outcome = run(command.arg(tools::sampler_binary()).arg(scratch.path())).expect_status(1);
    outcome.assert_message("error", &["full/a.html", "no space left"]);
    disk.assert_as_before();
    assert!(read_text(rescued(&outcome, &scratch.join("tmp"), ".html")) == read_text(scratch.join("b.html")));
    assert_eq!(read_text(scratch.join("old.folded")), "main;parse 500\n");
    assert_eq!(names_in(scratch.path()), ["b.html", "full", "in.folded", "old.folded", "spare", "tmp"]);
}

fn a_result_that_cannot_be_printed_is_an_error(scratch: &Scratch) {
    for words in ["doctor", "events", "bench --runs 1 --warmup 0 -o runs -- true"] {
        let mut shell = scratch.command("sh");
        shell.args(["-c", &format!(r#""$0" {words} >/dev/full"#)]).arg(tools::sampler_binary());
        run(&mut shell).expect_status(1).assert_message("error", &["standard output", "no space left"]);
    }
}
