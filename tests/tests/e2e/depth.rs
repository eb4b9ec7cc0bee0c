//! Deep stacks and `--max-depth`.

use sampler_tests::{Build, Record, Recording, Scratch, Stack, Test, test};

use crate::fixtures::{recording_tests, start_source};

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(nine_hundred_frames),
        test!(nine_hundred_frames_from_the_first_sample),
        test!(the_default_limit_is_1024),
        test!(a_low_limit_keeps_the_innermost_frames),
        test!(the_ceiling_is_2048),
    ])
}

fn record(scratch: &Scratch, depth: usize, options: &[&str]) -> Recording {
    let target = start_source(scratch, "frames/deep.c", &[&depth.to_string()]);
    Record::new(scratch).args(options).attach(&target)
}

fn is_whole(stack: &Stack, depth: usize) -> bool {
    let found = stack.frames.iter().filter(|frame| *frame == "descend");
    stack.root() == "_start" && found.count() == depth
}

/// Samples in the clock call have extra, partly inlined frames, which would blur the count.
#[track_caller]
fn assert_cut_at(recording: &Recording, limit: usize) {
    let stacks = &recording.stacks;
    stacks.assert_all("marked", |stack| stack.root() == "[truncated]");
    let in_work = stacks.select("in work", |stack| stack.leaf() == "work");
    in_work.assert_all(&format!("{limit} frames and the mark"), |stack| stack.user_frames().len() == limit + 1);
    let truncations = &recording.totals.run.health.truncations;
    assert!(
        truncations.iter().any(|t| t.remedy.contains("--max-depth")),
        "no remedy names the option: {truncations:#?}"
    );
}

fn nine_hundred_frames(scratch: &Scratch) {
    let recording = record(scratch, 900, &[]);
    let stacks = &recording.stacks;
    stacks.assert_nearly_all("900 frames", |stack| is_whole(stack, 900));
    // A recursive function counts once a sample.
    let descend = recording.totals.function("descend");
    assert_eq!(descend.total, stacks.count(|stack| stack.has("descend")));
}

fn nine_hundred_frames_from_the_first_sample(scratch: &Scratch) {
    Build::new(scratch, "frames/deep.c").compile();
    let stacks = Record::new(scratch).launch(["./deep", "900", "60"]).stacks;
    let in_work = stacks.select("in work", |stack| stack.has("work"));
    in_work.assert_all("900 frames", |stack| is_whole(stack, 900));
}

fn the_default_limit_is_1024(scratch: &Scratch) {
    assert_cut_at(&record(scratch, 1500, &[]), 1024);
}

fn a_low_limit_keeps_the_innermost_frames(scratch: &Scratch) {
    assert_cut_at(&record(scratch, 100, &["--max-depth", "32"]), 32);
}

fn the_ceiling_is_2048(scratch: &Scratch) {
    let stacks = record(scratch, 2000, &["--max-depth", "2048"]).stacks;
    stacks.assert_nearly_all("2000 frames", |stack| is_whole(stack, 2000));
}
