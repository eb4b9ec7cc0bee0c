//! The recorder's logic, on a scripted source.

mod script;

use std::hint::black_box;
use std::sync::{Arc, Mutex};

use bytemuck::Zeroable;
use sampler_profile::Profile;
use sampler_record::Mode;
use sampler_record::address_space::ModuleId;
use sampler_record::source::{Cause, Change, Mirror, NativeEnd, NoMirror, Sample, StackCopy, Wait, WalkableSpace};
use sampler_symbolize::unwind::Row;
use sampler_system::ids::Pid;
use sampler_system::procfs::{self, Region};
use sampler_walker::CodeAddress;
use sampler_walker::cpu::Registers;
use sampler_walker::memory::PAGE_WORDS;

use self::script::{NAME, Recording, TARGET, own_code, tick, weights};

const MS: u64 = 1_000_000;

#[inline(never)]
fn serve() -> u32 {
    black_box(1)
}

#[inline(never)]
fn parse() -> u32 {
    black_box(2)
}

fn at(function: fn() -> u32) -> u64 {
    function as usize as u64
}

#[track_caller]
fn assert_weights(profile: &Profile, event: &str, expected: &[(&str, u64)]) {
    let found = weights(profile, event);
    assert_eq!(Vec::from_iter(found.iter().map(|(stack, weight)| (stack.as_str(), *weight))), expected);
    assert!(!profile.warnings().iter().any(|warning| warning.contains("accounted")), "{:?}", profile.warnings());
}

fn wait(start_ns: u64, end_ns: u64, stride: u64) -> Wait {
    Wait { pid: TARGET, tid: TARGET.main_thread(), thread_name: NAME, start_ns, end_ns, stride, throttled_ns: 0 }
}

#[test]
fn each_window_has_its_own_samples() {
    let mut recording = Recording::start(Mode::Cpu, NoMirror);
    recording.sample(MS, TARGET, tick(5), &[at(parse), at(serve)]);
    recording.sample(2 * MS, TARGET, tick(7), &[at(parse), at(serve)]);
    let first = recording.cut(10 * MS);
    recording.sample(11 * MS, TARGET, tick(3), &[at(serve)]);
    let second = recording.finish(25 * MS);

    assert_weights(&first, "clock", &[("serve;parse", 12)]);
    assert_weights(&second, "clock", &[("serve", 3)]);
    assert_eq!([first.run.duration_seconds, second.run.duration_seconds], [0.01, 0.015]);
    assert_eq!([first, second].map(|window| window.health.unwrap().complete), [2, 1]);
}

/// Notes how many chunks it was given, and the last address space.
#[derive(Clone, Default)]
struct NotingMirror(Arc<Mutex<(usize, Option<WalkableSpace>)>>);

impl Mirror for NotingMirror {
    fn add_table(&mut self, _: ModuleId, _: u32) -> bool {
        true
    }

    fn add_chunk(&mut self, _: ModuleId, _: u32, rows: &[Row]) {
        self.0.lock().unwrap().0 += usize::from(!rows.is_empty());
    }

    fn set_space(&mut self, _: Pid, space: &WalkableSpace, _: u64) -> u64 {
        self.0.lock().unwrap().1 = Some(space.clone());
        0
    }
}

/// A sample at the first instruction of `parse`, where the stack starts with the return addresses.
fn add_unfinished_sample(recording: &mut Recording, callers: Vec<u64>, room_in_words: usize) {
    const PAGE: u64 = 0x7000_0000;
    recording.script.lock().unwrap().taken += 1;
    recording.deliver(MS, move |sink| {
        let (mut words, mut stack, top) = ([0; PAGE_WORDS], StackCopy::default(), PAGE_WORDS - room_in_words);
        words[top..].iter_mut().zip(callers).for_each(|(word, caller)| *word = caller + 1);
        stack.add(MS, PAGE, &words);
        let mut registers =
            Registers { ip: CodeAddress::interrupted(at(parse)), known: Registers::ALL_KNOWN, ..Registers::zeroed() };
        registers.set_sp(PAGE + 8 * top as u64);
        let native_end = NativeEnd::Unwind { registers: &registers, stack: &stack, is_cut: false };
        sink.add_sample(&Sample {
            native_end,
            ..Sample::in_kernel(tick(1), TARGET, TARGET.main_thread(), MS, NAME, &[])
        });
    });
}

#[test]
fn a_copy_of_the_stack_is_unwound_and_the_mirror_gets_the_rules() {
    let (mirror, entry) = (NotingMirror::default(), procfs::program(Pid::own().main_thread()).unwrap().1);
    let mut recording = Recording::start(Mode::Cpu, mirror.clone());
    add_unfinished_sample(&mut recording, vec![at(serve), entry], 2);
    add_unfinished_sample(&mut recording, vec![at(serve), entry], 1);
    let profile = recording.finish(2 * MS);

    assert_weights(&profile, "clock", &[("?;serve;parse", 1), ("_start;serve;parse", 1)]);
    assert_eq!(profile.health.unwrap().truncations[0].reason, "stack beyond the copy");
    let (chunks, space) = mirror.0.lock().unwrap().clone();
    assert!(chunks > 0 && space.unwrap().ranges.iter().any(|range| range.addresses.contains(&at(parse))));
}

#[test]
fn a_child_has_its_parents_code_until_it_calls_exec() {
    let (mut recording, child) = (Recording::start(Mode::Cpu, NoMirror), Pid(101));
    recording.change(MS, child, Change::Forked { parent: TARGET });
    recording.sample(2 * MS, child, tick(1), &[at(parse)]);
    recording.change(3 * MS, child, Change::Renamed { name: b"other".into(), by_exec: true });
    recording.sample(4 * MS, child, tick(2), &[at(parse)]);
    recording.sample(5 * MS, TARGET, tick(4), &[at(serve)]);
    assert_weights(&recording.finish(6 * MS), "clock", &[("?", 2), ("parse", 1), ("serve", 4)]);
}

#[test]
fn a_walk_by_old_mappings_is_cut_at_the_code_that_replaced_them() {
    let (mut recording, own) = (Recording::start(Mode::Cpu, NoMirror), own_code());
    let (shift, by) = (1 << 32, TARGET.main_thread());
    let region = Region { start: own.start + shift, end: own.end + shift, ..own };
    recording.change(MS, TARGET, Change::Mapped { by, region });
    recording.sample(2 * MS, TARGET, tick(1), &[at(parse) + shift, at(serve)]);
    assert_weights(&recording.finish(3 * MS), "clock", &[("?;parse", 1)]);
}

#[test]
fn a_wait_is_split_at_a_cut_and_does_not_count_in_a_pause() {
    let mut recording = Recording::start(Mode::Wall, NoMirror);
    recording.sample(MS, TARGET, tick(MS), &[at(parse)]);
    recording.sample(10 * MS, TARGET, Cause::Wait { start_ns: 10 * MS }, &[at(serve)]);
    recording.script.lock().unwrap().unfinished_waits = vec![wait(10 * MS, 0, 1)];
    let first = recording.cut(40 * MS);
    recording.set_time(50 * MS);
    recording.recorder.pause();
    recording.set_time(90 * MS);
    recording.recorder.resume().unwrap();
    recording.script.lock().unwrap().unfinished_waits.clear();
    recording.deliver(95 * MS, |sink| sink.end_wait(&wait(10 * MS, 95 * MS, 1)));
    let second = recording.finish(100 * MS);

    assert_weights(&first, "wall", &[("parse", MS), ("serve", 30 * MS)]);
    assert_weights(&first, "off-cpu", &[("serve", 30 * MS)]);
    assert_weights(&second, "wall", &[("serve", 15 * MS)]);
    assert_eq!([second.run.duration_seconds, second.run.sampled_seconds()], [0.06, 0.02]);
}

#[test]
fn a_wait_that_is_walked_twice_counts_once_and_one_that_is_not_keeps_its_time() {
    let mut recording = Recording::start(Mode::OffCpu, NoMirror);
    recording.sample(MS, TARGET, Cause::Wait { start_ns: MS }, &[at(serve)]);
    recording.sample(3 * MS, TARGET, Cause::Wait { start_ns: MS }, &[at(parse)]);
    recording.deliver(3 * MS, |sink| sink.end_wait(&wait(MS, 3 * MS, 4)));
    recording.deliver(9 * MS, |sink| sink.end_wait(&wait(4 * MS, 9 * MS, 1)));
    assert_weights(&recording.finish(10 * MS), "off-cpu", &[("?", 5 * MS), ("serve", 8 * MS)]);
}

#[test]
fn a_stopped_thread_that_ran_during_its_walk_gives_no_sample() {
    let mut recording = Recording::start(Mode::Cpu, NoMirror);
    recording.script.lock().unwrap().taken = 1;
    for (weight, has_stayed) in [(1, false), (2, true)] {
        recording.deliver(MS, move |sink| {
            let sample = Sample::in_kernel(tick(weight), TARGET, TARGET.main_thread(), MS, NAME, &[]);
            assert_eq!(sink.add_stopped_thread(&sample, None, || has_stayed), has_stayed);
        });
    }
    assert_weights(&recording.finish(2 * MS), "clock", &[("?", 2)]);
}
