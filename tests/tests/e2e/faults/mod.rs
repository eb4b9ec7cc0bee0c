//! Each test provokes a fault, shows that it struck, and judges what the user is left with.

mod full_disk;
mod full_tables;
mod harmless;
mod hostile_files;
mod links;
mod overload;

use std::fs;
use std::path::{Path, PathBuf};

use sampler_tests::{Build, Process, Record, Recorder, Recording, Scratch, Test, read_text, wait_until};

use crate::fixtures::{recording_tests, start};

pub fn tests() -> Vec<Test> {
    let topics = [
        harmless::tests(),
        full_disk::tests(),
        full_tables::tests(),
        overload::tests(),
        hostile_files::tests(),
        links::tests(),
    ];
    recording_tests(topics.into_iter().flatten())
}

/// By the target's own clock, so that a busy machine gives as many samples as an idle one.
fn let_work(target: &Process, milliseconds: u64) {
    let used = || {
        let stat = read_text(format!("/proc/{}/stat", target.pid()));
        // The user time, in hundredths of a second.
        10 * stat.split(' ').nth(13).unwrap().parse::<u64>().unwrap()
    };
    let end = used() + milliseconds;
    wait_until("the target has worked", || used() >= end);
}

fn record_briefly(record: Record<'_>, target: &Process) -> Recording {
    let recorder = record.start_on(target);
    let_work(target, 300);
    recorder.interrupt()
}

/// `sampler` sleeps only when it has read all that woke it.
fn let_catch_up(recorder: &Recorder) {
    const IN_PPOLL: &str = "271 ";
    let call = format!("/proc/{}/syscall", recorder.process.pid());
    wait_until("sampler has caught up", || read_text(&call).starts_with(IN_PPOLL));
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A target that, on its cue, loads `lib0.so` and so on, and burns in each one's `library_work`.
fn start_with_libraries(scratch: &Scratch, count: usize, milliseconds_each: &str) -> Process {
    start_with_copies(scratch, Build::new(scratch, "processes/plugin.c"), count, milliseconds_each)
}

/// The same, with copies of another build of `plugin.c`.
fn start_with_copies(scratch: &Scratch, plugin: Build<'_>, count: usize, milliseconds_each: &str) -> Process {
    // Files with one build id are one module, so each copy gets an id of its own.
    const ID: &[u8; 8] = b"BUILD-ID";
    let id_flag = format!("-Wl,--build-id={:#x}", u64::from_be_bytes(*ID));
    let library = plugin.shared().flags(&["-DWORK=library_work", "-DPADDING=64", &id_flag]).compile();
    let mut bytes = fs::read(library).unwrap();
    let id_at = bytes.windows(ID.len()).position(|window| window == ID).unwrap();
    let names: Vec<_> = (0..count).map(|number| format!("./lib{number}.so")).collect();
    for (number, name) in (1_u64..).zip(&names) {
        bytes[id_at..id_at + ID.len()].copy_from_slice(&number.to_le_bytes());
        fs::write(scratch.join(name), &bytes).unwrap();
    }
    let arguments: Vec<_> = [milliseconds_each].into_iter().chain(names.iter().map(String::as_str)).collect();
    start(scratch, &Build::new(scratch, "faults/libraries.c").compile(), &arguments)
}

/// The JIT target, run through `wrapper`, with its map in a `/tmp` that ends with it.
fn start_jit_with_own_tmp(scratch: &Scratch, wrapper: &[&str]) -> Process {
    Build::new(scratch, "jit.c").compile();
    let script = r#"mount -t tmpfs none /tmp && exec "$@" ./jit map"#;
    Process::ready(scratch.command("unshare").args(["--mount", "sh", "-c", script, "sh"]).args(wrapper))
}

fn jit_map_of(target: &Process) -> PathBuf {
    format!("/proc/{0}/root/tmp/perf-{0}.map", target.pid()).into()
}
