//! Which runs are made, in which order, and where they are kept.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};

use sampler_tests::{Scratch, Test, read_text, run, sampler, test};

use super::{bench, json, names_in, stacks_of};
use crate::fixtures::{NOBODY, build_worker, recording_tests};

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(by_default_five_runs_go_into_a_new_folder),
        test!(two_commands_take_turns_and_are_compared),
        test!(a_folder_with_runs_is_left_alone),
        test!(mistakes_are_found_before_anything_runs),
        test!(under_sudo_everything_is_the_callers),
    ])
}

fn by_default_five_runs_go_into_a_new_folder(scratch: &Scratch) {
    build_worker(scratch, "job");
    let outcome = bench(scratch, &["--tag", "build=7", "--", "sh", "-c", "nice >>log; ./job 100"]).expect_status(0);
    let log = read_text(scratch.join("log"));
    assert_eq!(log, scratch.run_tool("nice", &[]).stdout.repeat(6), "a warm-up and five runs, at our own priority");
    assert!(outcome.stdout.contains(": 5 runs, ") && !outcome.stdout.contains("ready"), "{outcome}");
    let folder = scratch.names().into_iter().find(|name| name.starts_with("sampler-sh-")).unwrap();
    assert!(outcome.stderr.contains(&format!("Wrote {folder}\n")), "{outcome}");
    assert_eq!(names_in(scratch, &folder), ["1.pb.gz", "2.pb.gz", "3.pb.gz", "4.pb.gz", "5.pb.gz"]);
    // The rate of a plain recording would give 30.
    stacks_of(scratch, &format!("{folder}/5.pb.gz")).assert_at_least("the work", 60, |stack| stack.has("job_work"));
    run(sampler(scratch).args(["report", &folder, "--tag", "build=7"])).expect_status(0);
}

fn two_commands_take_turns_and_are_compared(scratch: &Scratch) {
    build_worker(scratch, "job");
    let commands = ["--base", "printf A >>log; ./job 100", "--new", "printf B >>log; ./job 300"];
    let options = ["--runs", "4", "-o", "runs", "--report", "runs/diff.json", "--fail-above", "20%"];
    let outcome = bench(scratch, &[&commands[..], &options].concat()).expect_status(3);
    assert_eq!(read_text(scratch.join("log")), "ABABBAABBA");
    assert!(outcome.stdout.contains("job_work"), "{outcome}");
    assert_eq!(names_in(scratch, "runs/base").len(), 4);
    assert_eq!(names_in(scratch, "runs/new").len(), 4);
    let comparison = json(scratch, "runs/diff.json");
    assert_eq!((&comparison["interleaved"], &comparison["per"]), (&true.into(), &"run".into()));
}

fn a_folder_with_runs_is_left_alone(scratch: &Scratch) {
    scratch.folder("runs/new");
    let old = scratch.write("runs/new/1.pb.gz", "old");
    for arguments in [&["-o", "runs/new", "--", "true"][..], &["-o", "runs", "--base", "true", "--new", "true"]] {
        bench(scratch, arguments).expect_status(2).assert_message("error", &["runs/new", "1.pb.gz", "--output"]);
        assert_eq!(names_in(scratch, "runs"), ["new"]);
        assert_eq!(read_text(&old), "old");
    }
}

fn mistakes_are_found_before_anything_runs(scratch: &Scratch) {
    let pair = |options: &[&'static str]| [options, &["--base", "touch ran", "--new", "touch ran"]].concat();
    for (arguments, status, fact) in [
        (pair(&["--report", "diff.doc"]), 2, "diff.doc"),
        (pair(&["--report", "missing/diff.md"]), 1, "missing/diff.md"),
        (pair(&["--runs", "0"]), 2, "--runs"),
        (pair(&["--engine", "callgrind", "-F", "99"]), 2, "--frequency"),
        (pair(&["--engine", "callgrind", "--skip", "1"]), 2, "--skip"),
        (vec!["--base", "touch ran"], 2, "--new"),
        (vec!["--base", "touch ran", "--new", " "], 2, "--new"),
        (vec!["--fail-above", "5%", "--", "touch", "ran"], 2, "--fail-above"),
        (vec!["--", "no-such-program"], 127, "no-such-program"),
        (vec![], 2, "nothing to run"),
    ] {
        bench(scratch, &arguments).expect_status(status).assert_message("error", &[fact]);
        assert_eq!(scratch.names(), [""; 0], "{arguments:?}");
    }
}

fn under_sudo_everything_is_the_callers(scratch: &Scratch) {
    chown(scratch.path(), Some(NOBODY), Some(NOBODY)).unwrap();
    let with_sudo = |arguments: &[&str]| {
        let variables = ["SUDO_UID", "SUDO_GID"].map(|name| (name, NOBODY.to_string()));
        let command = ["--", "sh", "-c", "echo hello >/dev/stderr && id -u >>log"];
        run(sampler(scratch).envs(variables).args(["bench", "--runs", "1"]).args(arguments).args(command))
    };
    with_sudo(&["-o", "deep/runs"]).expect_status(0);
    with_sudo(&["-o", "as-root", "--as-root"]).expect_status(0);
    assert_eq!(read_text(scratch.join("log")), "65534\n65534\n0\n0\n");
    for name in ["deep", "deep/runs", "deep/runs/1.pb.gz", "as-root/1.pb.gz"] {
        let file = fs::metadata(scratch.join(name)).unwrap();
        assert_eq!((file.uid(), file.gid()), (NOBODY, NOBODY), "{name}");
    }
    symlink(scratch.folder("roots"), scratch.join("link")).unwrap();
    for folder in ["link", "link/runs"] {
        with_sudo(&["-o", folder]).expect_status(1).assert_message("error", &[folder, "permission denied"]);
        assert_eq!(names_in(scratch, "roots"), [""; 0]);
    }
}
