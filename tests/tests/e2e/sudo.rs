//! Under sudo, the COMMAND and the outputs belong to the user who asked.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use sampler_tests::{Record, Scratch, Test, run, sampler, test, text_of};

use crate::fixtures::{NOBODY, assert_worker, build_split, build_worker, recording_tests};
use crate::outputs::expect_default_file;

const IDENTIFY: [&str; 3] = ["sh", "-c", "id -u; id -ru; id -G; ./job 200"];

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(the_command_runs_as_the_caller),
        test!(as_root_keeps_the_privileges),
        test!(without_sudo_nothing_changes_hands),
        test!(the_default_output_belongs_to_the_caller),
        test!(the_executable_is_named),
    ])
}

/// Gives the folder to `nobody`, and returns what sudo would set if that user had called it.
fn become_callers_folder(scratch: &Scratch) -> [(&'static str, String); 3] {
    chown(scratch.path(), Some(NOBODY), Some(NOBODY)).unwrap();
    [("SUDO_UID", NOBODY.to_string()), ("SUDO_GID", NOBODY.to_string()), ("SUDO_USER", "nobody".to_owned())]
}

fn under_sudo(scratch: &Scratch) -> Record<'_> {
    let variables = become_callers_folder(scratch).into_iter();
    variables.fold(Record::new(scratch), |record, (name, value)| record.env(name, value))
}

fn owner(path: &Path) -> (u32, u32) {
    let metadata = fs::metadata(path).unwrap();
    (metadata.uid(), metadata.gid())
}

fn the_command_runs_as_the_caller(scratch: &Scratch) {
    build_worker(scratch, "job");
    let recording = under_sudo(scratch).args(&["-o", "out.csv"]).launch(IDENTIFY);
    assert_eq!(recording.outcome.stdout, "65534\n65534\n65534\nready\n");
    assert_worker(&recording.stacks, "job");
    for output in [recording.folded_path, scratch.join("out.csv")] {
        assert_eq!(owner(&output), (NOBODY, NOBODY), "{output:?}");
    }
}

fn as_root_keeps_the_privileges(scratch: &Scratch) {
    build_worker(scratch, "job");
    let recording = under_sudo(scratch).args(&["--as-root"]).launch(IDENTIFY);
    assert!(recording.outcome.stdout.starts_with("0\n0\n"), "{}", recording.outcome);
    assert_eq!(owner(&recording.folded_path), (NOBODY, NOBODY));
}

fn without_sudo_nothing_changes_hands(scratch: &Scratch) {
    build_worker(scratch, "job");
    become_callers_folder(scratch);
    let recording = Record::new(scratch).launch(IDENTIFY);
    assert!(recording.outcome.stdout.starts_with("0\n0\n"), "{}", recording.outcome);
    assert_eq!(owner(&recording.folded_path).0, 0);
}

fn the_default_output_belongs_to_the_caller(scratch: &Scratch) {
    build_split(scratch);
    let mut command = sampler(scratch);
    command.envs(become_callers_folder(scratch));
    run(command.args(["-F", "999", "--", "./split", "300"])).expect_status(0);
    let output = scratch.join(expect_default_file(scratch));
    assert_eq!(owner(&output), (NOBODY, NOBODY));
}

/// sudo resets `PATH`, so a bare name may not mean the program that the user had in mind.
fn the_executable_is_named(scratch: &Scratch) {
    let program = build_worker(scratch, "job");
    let record = under_sudo(scratch).env("PATH", scratch.path());
    let outcome = record.launch(["job", "50"]).outcome;
    assert!(outcome.stderr.contains(text_of(&program)), "{outcome}");
}
