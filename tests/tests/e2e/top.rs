//! `sampler top`, in a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::{Arc, Mutex};

use nix::pty::{Winsize, openpty};
use nix::sys::signal::Signal;
use nix::sys::termios::{Termios, tcgetattr};
use sampler_tests::{Process, Scratch, Stacks, Test, run, sampler, test};

use crate::agent::{User, start_agent};
use crate::fixtures::{assert_profile_of_split, recording_tests, start_source, start_split};

pub fn tests() -> Vec<Test> {
    let signals = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT].map(|signal| {
        Test::new(format!("{signal}_restores_the_terminal"), [], move |scratch| {
            let target = start_split(scratch);
            let top = Top::start(scratch, &target, &[]);
            top.await_screen("the table", |screen| screen.contains("three_tenths"));
            top.process.signal(signal);
            top.expect_restored();
        })
    });
    let others = [
        test!(sorts_filters_and_shows_callers),
        test!(pauses_and_saves),
        test!(stays_when_the_target_ends_and_writes_its_output),
        test!(a_blocked_thread_shows_while_it_waits),
        test!(needs_a_terminal),
        test!(an_ordinary_user_gets_it_through_the_agent),
    ];
    recording_tests(others.into_iter().chain(signals))
}

struct Top {
    process: Process,
    keyboard: File,
    terminal: OwnedFd,
    settings_before: Termios,
    screen: Arc<Mutex<vt100::Parser>>,
}

impl Top {
    fn start(scratch: &Scratch, target: &Process, options: &[&str]) -> Self {
        Self::start_as(sampler(scratch), target, options)
    }

    fn start_as(mut command: Command, target: &Process, options: &[&str]) -> Self {
        let pty = openpty(&Winsize { ws_row: 30, ws_col: 110, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        let (keyboard, settings_before) = (File::from(pty.master), tcgetattr(&pty.slave).unwrap());
        let screen = Arc::new(Mutex::new(vt100::Parser::new(30, 110, 0)));
        let (mut output, shared) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                shared.lock().unwrap().process(&bytes[..length]);
            }
        });
        command.args(["top", "-F", "999", "--refresh", "200ms", "--pid", &target.pid().to_string()]).args(options);
        let end = || pty.slave.try_clone().unwrap();
        let process = Process::spawn_redirected(command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end()));
        Self { process, keyboard, terminal: pty.slave, settings_before, screen }
    }

    fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn await_terminal<T>(&self, what: &str, find: impl Fn(&vt100::Screen) -> Option<T>) -> T {
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
        loop {
            let screen = self.screen.lock().unwrap().screen().clone();
            if let Some(found) = find(&screen) {
                return found;
            }
            assert!(std::time::Instant::now() < deadline, "never saw {what}:\n{}", screen.contents());
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    #[track_caller]
    fn await_screen(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        self.await_terminal(what, |screen| Some(screen.contents()).filter(|text| holds(text)))
    }

    #[track_caller]
    fn expect_restored(self) {
        self.await_terminal("the first screen", |screen| {
            (!screen.alternate_screen() && !screen.hide_cursor()).then_some(())
        });
        self.process.finish().expect_status(0);
        assert_eq!(tcgetattr(&self.terminal).unwrap(), self.settings_before);
    }
}

/// Each row's function, with its self and total percentages.
fn rows(screen: &str) -> Vec<(String, f64, f64)> {
    let row = |line: &str| {
        let cells: Vec<_> = line.split_whitespace().filter(|cell| cell.is_ascii()).collect();
        Some((cells.get(3)?.to_string(), cells[0].parse().ok()?, cells[1].parse().ok()?))
    };
    screen.lines().filter_map(row).collect()
}

fn samples(screen: &str) -> u64 {
    screen.lines().find_map(|line| line.split_once(" samples in ")?.0.parse().ok()).unwrap_or(0)
}

fn sorts_filters_and_shows_callers(scratch: &Scratch) {
    let target = start_split(scratch);
    let top = Top::start(scratch, &target, &[]);
    top.await_screen("the split", |screen| {
        let (rows, expected) = (rows(screen), [("half", 50.0), ("three_tenths", 30.0), ("fifth", 20.0)]);
        rows.len() > 3
            && rows.iter().zip(expected).all(|(row, (name, share))| row.0 == name && (row.1 - share).abs() < 5.0)
    });
    top.press("s");
    top.await_screen("the order by total", |screen| {
        screen.contains("▼total") && rows(screen).first().is_some_and(|row| row.1 < 5.0 && row.2 > 95.0)
    });
    top.press("/TENTH\r");
    top.await_screen("one row", |screen| matches!(&rows(screen)[..], [(name, ..)] if name == "three_tenths"));
    top.press("c");
    top.await_screen("its caller", |screen| {
        screen.split_once("callers of three_tenths").is_some_and(|(_, pane)| pane.contains("run_split"))
    });
    top.press("\x1b");
    top.await_screen("every row again", |screen| screen.contains("fifth") && !screen.contains("callers of"));
    top.press("q");
    top.expect_restored();
}

fn pauses_and_saves(scratch: &Scratch) {
    let target = start_split(scratch);
    let top = Top::start(scratch, &target, &[]);
    top.await_screen("some samples", |screen| samples(screen) > 100);
    top.press("p");
    let paused_at = samples(&top.await_screen("the pause", |screen| screen.contains("paused")));
    // Another recording passes the time in which a table that was not paused would have changed.
    sampler_tests::Record::new(scratch).seconds(0.7).attach(&target);
    top.press("w");
    let screen = top.await_screen("the file's name", |screen| screen.contains(".pb.gz"));
    assert_eq!(samples(&screen), paused_at);
    let name = screen.split_once("Wrote ").unwrap().1.trim();
    let saved = run(sampler(scratch).args(["report", name, "-o", "-"])).expect_status(0).stdout;
    assert_profile_of_split(&saved);
    assert_eq!(Stacks::parse(&saved).total(), paused_at);
    top.press("p");
    top.await_screen("more samples", |screen| samples(screen) > paused_at + 200);
    top.press("\x03");
    top.expect_restored();
}

fn stays_when_the_target_ends_and_writes_its_output(scratch: &Scratch) {
    let target = start_split(scratch);
    let top = Top::start(scratch, &target, &["-o", "out.folded"]);
    top.await_screen("some samples", |screen| samples(screen) > 100);
    target.signal(Signal::SIGKILL);
    top.await_screen("the end", |screen| screen.contains("the target has ended") && screen.contains("three_tenths"));
    top.press("q");
    top.expect_restored();
    assert_profile_of_split(&sampler_tests::read_text(scratch.join("out.folded")));
}

fn a_blocked_thread_shows_while_it_waits(scratch: &Scratch) {
    let target = start_source(scratch, "waits/blocked.c", &[]);
    let top = Top::start(scratch, &target, &["--mode", "wall", "--sort", "total"]);
    top.await_screen("half of the time", |screen| {
        rows(screen).iter().any(|row| row.0 == "wait_for_data" && (row.2 - 50.0).abs() < 2.0)
    });
    top.press("q");
    top.expect_restored();
}

fn needs_a_terminal(scratch: &Scratch) {
    let target = start_split(scratch);
    let outcome = run(sampler(scratch).args(["top", "--pid", &target.pid().to_string()])).expect_status(2);
    assert!(outcome.stderr.contains("needs a terminal"), "{outcome}");
}

fn an_ordinary_user_gets_it_through_the_agent(scratch: &Scratch) {
    let (_agent, user) = (start_agent(scratch, &[]), User::first(scratch));
    let target = user.start_split(&[]);
    let top = Top::start_as(user.command(&["sampler"]), &target, &["-o", "end.folded"]);
    top.await_screen("the table", |screen| screen.contains("three_tenths"));
    top.press("q");
    top.expect_restored();
    assert_profile_of_split(&sampler_tests::read_text(user.home.join("end.folded")));
}
