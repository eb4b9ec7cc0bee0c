//! When the kernel's unwind tables are full, the host walks what they lack. Each test also records
//! a like program that fits, to show that it was the size that made the difference.

use nix::sys::signal::Signal;
use sampler_tests::{Build, Record, Recording, Scratch, Test, test};

use super::{let_catch_up, record_briefly, start_with_copies};
use crate::fixtures::{assert_about, assert_chain, start};

pub fn tests() -> Vec<Test> {
    vec![
        test!(a_full_table_of_rules_costs_no_stack),
        test!(a_full_array_of_rows_costs_no_stack),
        test!(nor_does_one_with_no_room_for_a_directory),
    ]
}

fn is_warned(recording: &Recording) -> bool {
    recording.totals.run.health.warnings.iter().any(|warning| warning.contains("unwind tables filled up"))
}

fn is_mostly_on_host(recording: &Recording) -> bool {
    let health = &recording.totals.run.health;
    health.finished_on_host > health.walked_in_kernel
}

#[track_caller]
fn assert_whole_and_accounted_for(recording: &Recording, milliseconds: u64) {
    let (stacks, health) = (&recording.stacks, &recording.totals.run.health);
    let working = stacks.select("the libraries' work", |stack| stack.has("library_work"));
    working.assert_all("whole", |stack| {
        stack.root() == "_start" && stack.has_chain(&["main", "plugin_entry", "library_work"])
    });
    assert_about("samples of the work", working.total(), milliseconds);
    assert_about("taken", health.taken, health.expected.expect("an estimate"));
    let walked = health.walked_in_kernel + health.finished_on_host;
    assert_eq!((stacks.total(), walked, health.lost), (health.taken, health.taken, 0), "{health:#?}");
}

fn a_full_table_of_rules_costs_no_stack(scratch: &Scratch) {
    for (rules, fills_it) in [("-DRULES=100", false), ("-DRULES=17000", true)] {
        let program = Build::new(scratch, "faults/many_rules.c").flags(&[rules]).compile();
        let recording = record_briefly(Record::new(scratch), &start(scratch, &program, &[]));
        assert_chain(&recording.stacks, &["main", "crowded"]);
        let health = &recording.totals.run.health;
        let found = (is_warned(&recording), is_mostly_on_host(&recording), health.lost);
        assert_eq!(found, (fills_it, fills_it, 0), "{health:#?}");
    }
}

/// The array keeps some 1.6 million rows, and the oldest give way. The target then spends most of
/// its time back in the first library, while `sampler` is stopped and so cannot supply rows again.
/// Those samples go to the host only if the library's rows were pushed out.
fn a_full_array_of_rows_costs_no_stack(scratch: &Scratch) {
    for (rows, fills_it) in [("-DROWS=100", false), ("-DROWS=60000", true)] {
        let target = start_with_copies(scratch, Build::new(scratch, "faults/many_rows.c").flags(&[rows]), 36, "3");
        let recorder = Record::new(scratch).start_on(&target);
        target.cue();
        target.stdout_line("done");
        let_catch_up(&recorder);
        recorder.process.signal(Signal::SIGSTOP);
        target.cue();
        target.stdout_line("returned");
        recorder.process.signal(Signal::SIGCONT);

        let recording = recorder.interrupt();
        assert_eq!(is_mostly_on_host(&recording), fills_it, "{:#?}", recording.totals.run.health);
        assert_whole_and_accounted_for(&recording, 36 * 3 + 250);
    }
}

/// The array's directories cover 16 GiB of code, counted from each file's first byte of it to its last.
fn nor_does_one_with_no_room_for_a_directory(scratch: &Scratch) {
    for (last_code, fills_it) in [("0x100000", false), ("0x40000000", true)] {
        let flag = format!("-Wl,--section-start=.fini={last_code}");
        let target = start_with_copies(scratch, Build::new(scratch, "processes/plugin.c").flags(&[&flag]), 20, "15");
        let recorder = Record::new(scratch).start_on(&target);
        target.cue();
        target.stdout_line("done");

        let recording = recorder.interrupt();
        assert_eq!(is_warned(&recording), fills_it, "{}", recording.outcome);
        assert_whole_and_accounted_for(&recording, 20 * 15);
    }
}
