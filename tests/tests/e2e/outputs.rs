//! Where a profile goes: files, standard output, pipes and devices.

use std::fs::{self, File};
use std::os::unix::fs::FileTypeExt;
use std::process::Stdio;

use sampler_tests::{Process, Scratch, Test, read_text, run, sampler, test};

use crate::fixtures::{assert_profile_of_split, build_split, recording_tests, sampler_on, start_split};

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(by_default_into_a_pipe),
        test!(by_default_into_a_redirected_file),
        test!(by_default_a_command_keeps_its_output),
        test!(a_dash_moves_the_commands_output_aside),
        test!(the_record_subcommand_is_the_default),
        test!(a_file_is_replaced_whole_at_the_end),
        test!(a_descriptor_is_written_in_place),
        test!(a_link_to_a_descriptor_is_written_in_place),
        test!(a_named_pipe_is_written_in_place),
        test!(a_device_is_written_in_place),
        test!(a_full_device_is_an_error),
        test!(a_closed_pipe_is_no_panic),
        test!(quiet_prints_nothing),
    ])
}

/// Requires one file with the default name, holding the profile, and returns that name.
#[track_caller]
pub fn expect_default_file(scratch: &Scratch) -> String {
    let mut names = scratch.names();
    names.retain(|name| name.starts_with("sampler-split-") && name.ends_with(".folded"));
    assert_eq!(names.len(), 1, "in {:?}", scratch.names());
    assert_profile_of_split(&read_text(scratch.join(&names[0])));
    names.remove(0)
}

fn by_default_into_a_pipe(scratch: &Scratch) {
    let target = start_split(scratch);
    let outcome = run(&mut sampler_on(scratch, &target)).expect_status(0);
    assert_profile_of_split(&outcome.stdout);
    assert_eq!(scratch.names(), ["split"]);
}

fn by_default_into_a_redirected_file(scratch: &Scratch) {
    let target = start_split(scratch);
    let mut command = sampler_on(scratch, &target);
    command.stdout(File::create(scratch.join("redirected")).unwrap());
    Process::spawn_redirected(command.stderr(Stdio::piped())).finish().expect_status(0);
    assert_profile_of_split(&read_text(scratch.join("redirected")));
}

fn by_default_a_command_keeps_its_output(scratch: &Scratch) {
    build_split(scratch);
    let outcome = run(sampler(scratch).args(["-F", "999", "--", "./split", "500"])).expect_status(0);
    assert_eq!(outcome.stdout, "ready\n");
    let name = expect_default_file(scratch);
    assert!(outcome.stderr.contains(&name), "{outcome}");
}

fn a_dash_moves_the_commands_output_aside(scratch: &Scratch) {
    build_split(scratch);
    let arguments = ["-F", "999", "-o", "-", "--", "./split", "500"];
    let outcome = run(sampler(scratch).args(arguments)).expect_status(0);
    assert_profile_of_split(&outcome.stdout);
    assert!(outcome.stderr.lines().any(|line| line == "ready"), "{outcome}");
    assert_eq!(scratch.names(), ["split"]);
}

fn the_record_subcommand_is_the_default(scratch: &Scratch) {
    let target = start_split(scratch);
    let arguments = ["record", "--duration", "1", "--pid", &target.pid().to_string()];
    assert_profile_of_split(&run(sampler(scratch).args(arguments)).expect_status(0).stdout);
}

/// A second link to the old file would show a write in place.
fn a_file_is_replaced_whole_at_the_end(scratch: &Scratch) {
    let target = start_split(scratch);
    let output = scratch.write("out.folded", "old 1\n");
    fs::hard_link(&output, scratch.join("link")).unwrap();
    run(sampler_on(scratch, &target).args(["-o", "out.folded"])).expect_status(0);
    assert_profile_of_split(&read_text(output));
    assert_eq!(read_text(scratch.join("link")), "old 1\n");
    assert_eq!(scratch.names(), ["link", "out.folded", "split"]);
}

/// This spelling of `/dev/stdout` is one that a faulty rename could not replace.
fn a_descriptor_is_written_in_place(scratch: &Scratch) {
    let target = start_split(scratch);
    let outcome = run(sampler_on(scratch, &target).args(["-o", "/dev/fd/1"])).expect_status(0);
    assert_profile_of_split(&outcome.stdout);
}

/// Containers often link a file's name to standard output in this way.
fn a_link_to_a_descriptor_is_written_in_place(scratch: &Scratch) {
    let target = start_split(scratch);
    std::os::unix::fs::symlink("/proc/self/fd/1", scratch.join("stdout")).unwrap();
    let options = ["--format", "folded", "-o", "stdout"];
    let outcome = run(sampler_on(scratch, &target).args(options)).expect_status(0);
    assert_profile_of_split(&outcome.stdout);
    assert!(scratch.join("stdout").is_symlink());
}

fn a_named_pipe_is_written_in_place(scratch: &Scratch) {
    let target = start_split(scratch);
    scratch.run_tool("mkfifo", &["pipe.folded"]);
    let reader = Process::spawn(scratch.command("cat").arg("pipe.folded"));
    run(sampler_on(scratch, &target).args(["-o", "pipe.folded"])).expect_status(0);
    let metadata = fs::metadata(scratch.join("pipe.folded")).unwrap();
    assert!(metadata.file_type().is_fifo());
    assert_profile_of_split(&reader.finish().stdout);
}

fn a_device_is_written_in_place(scratch: &Scratch) {
    let target = start_split(scratch);
    // A `/dev/null` of the test's own.
    scratch.run_tool("mknod", &["null.folded", "c", "1", "3"]);
    run(sampler_on(scratch, &target).args(["-o", "null.folded"])).expect_status(0);
    let metadata = fs::metadata(scratch.join("null.folded")).unwrap();
    assert!(metadata.file_type().is_char_device());
}

fn a_full_device_is_an_error(scratch: &Scratch) {
    let target = start_split(scratch);
    // A `/dev/full` of the test's own.
    scratch.run_tool("mknod", &["full.csv", "c", "1", "7"]);
    let options = ["-o", "full.csv", "-o", "other.folded"];
    let outcome = run(sampler_on(scratch, &target).args(options).env("TMPDIR", scratch.path())).expect_status(1);
    outcome.assert_message("error", &["full.csv"]);
    // The recording cannot be repeated, so one bad output must not cost the others.
    assert_profile_of_split(&read_text(scratch.join("other.folded")));
}

fn a_closed_pipe_is_no_panic(scratch: &Scratch) {
    let target = start_split(scratch);
    let closed_pipe = || std::io::pipe().unwrap().1;
    let mut command = sampler_on(scratch, &target);
    command.stdout(closed_pipe()).stderr(Stdio::piped());
    let outcome = Process::spawn_redirected(&mut command).finish().expect_status(0);
    assert!(!outcome.stderr.contains("panic"), "{outcome}");

    command.args(["-o", "out.folded"]).stderr(closed_pipe());
    Process::spawn_redirected(&mut command).finish().expect_status(0);
    assert_profile_of_split(&read_text(scratch.join("out.folded")));
}

fn quiet_prints_nothing(scratch: &Scratch) {
    let target = start_split(scratch);
    let outcome = run(sampler_on(scratch, &target).arg("--quiet")).expect_status(0);
    assert_profile_of_split(&outcome.stdout);
    assert_eq!(outcome.stderr, "");
}
