//! What differs when `sampler` talks to a terminal.

use std::fs::File;
use std::process::{Command, Stdio};

use nix::pty::{Winsize, openpty};
use sampler_tests::{Process, Scratch, Test, Transcript, run, test};

use crate::fixtures::{recording_tests, sampler_on, start_split};
use crate::outputs::expect_default_file;

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(the_profile_goes_to_a_file_that_is_named),
        test!(progress_is_drawn),
        test!(progress_is_not_drawn_when_quiet),
        test!(progress_is_not_drawn_into_a_pipe),
    ])
}

/// Runs a command with a terminal for its output and errors, and returns what it showed.
fn run_on_terminal(mut command: Command) -> String {
    let size = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = openpty(&size, None).expect("open a terminal");
    let screen = Transcript::of(File::from(terminal.master));
    command.env("TERM", "xterm").stdin(Stdio::null());
    command.stdout(terminal.slave.try_clone().unwrap());
    let outcome = Process::spawn_redirected(command.stderr(terminal.slave)).finish();
    // The screen has no end while the command holds the other side open.
    drop(command);
    let shown = screen.whole_text().replace("\r\n", "\n");
    assert_eq!(outcome.status, 0, "{shown}");
    shown
}

fn the_profile_goes_to_a_file_that_is_named(scratch: &Scratch) {
    let shown = run_on_terminal(sampler_on(scratch, &start_split(scratch)));
    assert!(shown.contains(&expect_default_file(scratch)), "{shown}");
    assert!(shown.contains("three_tenths"), "no top functions: {shown}");
    assert!(!shown.contains("main;run_split"), "raw stacks: {shown}");
}

/// A progress line is redrawn by returning to the start of the line.
fn progress_is_drawn(scratch: &Scratch) {
    let shown = run_on_terminal(sampler_on(scratch, &start_split(scratch)));
    assert!(shown.matches('\r').count() >= 2, "{shown:?}");
}

fn progress_is_not_drawn_when_quiet(scratch: &Scratch) {
    let target = start_split(scratch);
    let mut command = sampler_on(scratch, &target);
    command.args(["--quiet", "-o", "out.folded"]);
    assert_eq!(run_on_terminal(command), "");
}

fn progress_is_not_drawn_into_a_pipe(scratch: &Scratch) {
    let target = start_split(scratch);
    let outcome = run(sampler_on(scratch, &target).env("TERM", "xterm")).expect_status(0);
    assert!(outcome.stderr.contains("three_tenths"), "{outcome}");
    assert!(!outcome.stderr.contains(['\r', '\x1b']), "{:?}", outcome.stderr);
}
