//! Several files, and folders of them.

use std::collections::BTreeMap;

use sampler_tests::{Need, Record, Recording, Scratch, Test, read_text, run, sampler, test};

use super::{CLEAN, as_folded, as_json, assert_refused, costs, report};
use crate::fixtures::build_split;
use crate::random::Random;

pub fn tests() -> Vec<Test> {
    vec![
        test!(round_trips_and_merges_keep_totals),
        test!(a_folder_counts_each_run_once),
        test!(an_output_never_replaces_an_input),
        test!(a_merged_file_in_its_folder_does_not_count_again),
        test!(recordings_are_picked_by_tag_and_added_up, Need::Root, Need::Tool("gcc")),
    ]
}

/// Each frame as it is spelled, and its function's name.
const FRAMES: [(&str, &str); 9] = [
    ("f", "f"),
    ("a_name_longer_than_one_block_of_bytes", "a_name_longer_than_one_block_of_bytes"),
    ("a_name_longer_than_one_block_of_bytes_2", "a_name_longer_than_one_block_of_bytes_2"),
    ("operator new", "operator new"),
    ("Größe.run (shop/util.py:3)", "Größe.run"),
    ("Größe.run (shop/util.py:40)", "Größe.run"),
    ("vfs_read_[k]", "vfs_read"),
    ("[libz.so+0x10]", "[libz.so+0x10]"),
    ("</script><b>=1+1", "</script><b>=1+1"),
];

fn round_trips_and_merges_keep_totals(scratch: &Scratch) {
    for seed in 1..=12u64 {
        let mut random = Random(seed);
        let mut below = |limit| random.below(limit);
        let head = ["app;_start", "app;[truncated];main", "main"][seed as usize % 3];
        let (mut expected, mut whole) = (BTreeMap::<&str, [u64; 2]>::new(), 0);
        let files = ["a", "b", "c"].map(|name| {
            let mut lines = Vec::new();
            for _ in 0..=below(80) {
                let stack: Vec<_> = (0..=below(6)).map(|_| FRAMES[below(FRAMES.len())]).collect();
                let count = 1 + ((below(1000) as u64) << below(40));
                let names: std::collections::BTreeSet<_> = stack.iter().map(|frame| frame.1).collect();
                names.into_iter().for_each(|name| expected.entry(name).or_default()[1] += count);
                expected.entry(stack.last().unwrap().1).or_default()[0] += count;
                whole += count;
                let spelled: Vec<_> = stack.iter().map(|frame| frame.0).collect();
                lines.push(format!("{head};{} {count}\n", spelled.join(";")));
            }
            if seed % 2 == 0 {
                lines.sort();
            }
            scratch.write(name, lines.concat());
            lines.concat()
        });
        let totals = as_json(scratch, &["a", "b", "c"]);
        let mut found = costs(&totals);
        found.retain(|name, _| !head.contains(name));
        assert_eq!((found, totals["run"]["total"].as_u64()), (expected, Some(whole)), "seed {seed}");

        let merged = as_folded(scratch, &["--lines", "c", "a", "b"]);
        for again in [files.concat(), merged.clone()] {
            scratch.write("again", again);
            assert_eq!(as_folded(scratch, &["--lines", "again"]), merged, "seed {seed}");
        }
    }
}

fn a_folder_counts_each_run_once(scratch: &Scratch) {
    scratch.folder("runs/deeper");
    assert_refused(scratch, &["runs"], &["runs", "no profile in this folder"]);
    for name in ["one.folded", "one.collapsed", "two", "deeper/three.folded"] {
        scratch.write(format!("runs/{name}"), CLEAN);
    }
    scratch.write("runs/notes", "attempt 3\n");
    report(scratch, &["runs/two", "-o", "runs/one.html", "-o", "runs/one.txt"]);
    for _ in 0..2 {
        let outcome = report(scratch, &["runs", "-o", "runs/all.folded"]);
        outcome.assert_message("note", &["another form", "one.collapsed"]);
        outcome.assert_message("note", &["no profile", "notes", "one.html", "one.txt"]);
        assert_eq!(read_text(scratch.join("runs/all.folded")), as_folded(scratch, &["runs/two", "runs/two"]));
    }
    assert_refused(scratch, &["runs/two", "--tag", "x"], &["no profile is tagged x", "none has tags"]);
    scratch.write("runs/cut.folded", "a;b 1\na;c");
    assert_refused(scratch, &["runs"], &["cut.folded", "line 2"]);
}

fn recordings_are_picked_by_tag_and_added_up(scratch: &Scratch) {
    build_split(scratch);
    scratch.folder("runs");
    let record = |name: &str, options: &[&str]| -> Recording {
        let [recording, folded] = ["pb.gz", "folded"].map(|ending| format!("--output={name}.{ending}"));
        Record::new(scratch).args(&[&recording, &folded]).args(options).launch(["./split", "150"])
    };
    let runs = [("a", "side=old"), ("b", "side=new"), ("c", "side=new")]
        .map(|(name, tag)| record(&format!("runs/{name}"), &["-e", "cpu-clock", "--tag", tag]).totals);
    std::fs::copy(scratch.join("runs/c.pb.gz"), scratch.join("runs/copy.pb.gz")).unwrap();
    for (tag, picked) in [("side", &runs[..]), ("side=new", &runs[1..]), ("side=old", &runs[..1])] {
        let merged = as_json(scratch, &["runs", "--tag", tag]);
        assert_eq!(merged["run"]["total"], picked.iter().map(|run| run.run.total).sum::<u64>(), "{tag}");
        assert_eq!(merged["run"]["health"]["taken"], picked.iter().map(|run| run.run.health.taken).sum::<u64>());
        let half = merged["functions"].as_array().unwrap().iter().find(|row| row["name"] == "half").unwrap();
        let nanoseconds = picked.iter().map(|run| run.function("half").events["cpu-clock"].total);
        assert_eq!(half["events"]["cpu-clock"]["total"], nanoseconds.sum::<u64>());
    }
    let outcome = report(scratch, &["runs", "--tag", "side=new"]);
    outcome.assert_message("note", &["not tagged so", "a.pb.gz"]);
    assert!(outcome.stdout.contains("tags       side=new\n") && outcome.stdout.contains(" complete ("), "{outcome}");

    assert_refused(scratch, &["runs", "--tag", "side=newer"], &["side=newer", "side=new, side=old"]);
    assert_refused(scratch, &["runs/a.pb.gz", "runs/b.folded"], &["a.pb.gz", "b.folded", "cpu-clock", "do not say"]);
    record("other", &["-e", "page-faults"]);
    assert_refused(scratch, &["runs/a.pb.gz", "other.pb.gz"], &["cpu-clock (nanoseconds)", "page-faults (count)"]);
}

fn an_output_never_replaces_an_input(scratch: &Scratch) {
    scratch.folder("runs");
    let input = scratch.write("runs/one.folded", CLEAN);
    scratch.write("runs/two.folded", "app;main;other 3\n");
    std::os::unix::fs::symlink(&input, scratch.join("link.folded")).unwrap();
    for (named, output) in [
        ("runs/one.folded", "runs/../runs/one.folded"),
        ("runs/one.folded", "link.folded"),
        ("runs", "runs/one.folded"),
    ] {
        let outcome = run(sampler(scratch).args(["report", named, "--focus", "parse", "-o", output]));
        outcome.expect_status(2).assert_message("error", &["one.folded", "an input too"]);
        assert_eq!(read_text(&input), CLEAN);
    }
}

fn a_merged_file_in_its_folder_does_not_count_again(scratch: &Scratch) {
    for (folder, ending) in [("stacks", "folded"), ("recordings", "pb.gz")] {
        scratch.folder(folder);
        let add = |name: &str, stacks: &str| {
            scratch.write("new.folded", stacks);
            report(scratch, &["new.folded", "-o", &format!("{folder}/{name}.{ending}")]);
        };
        add("monday", "app;main;parse 100\n");
        add("tuesday", "app;main;parse 20\napp;main;render 3\n");
        report(scratch, &[folder, "-o", &format!("{folder}/all.{ending}")]);
        assert_eq!(as_json(scratch, &[folder])["run"]["total"], 123, "{folder}");
        add("wednesday", "app;main;save 4000\n");
        assert_eq!(as_json(scratch, &[folder])["run"]["total"], 4123, "{folder}");
    }
    let recording = crate::recordings::fixture("version-1.pb.gz");
    std::fs::copy(&recording, scratch.folder("real").join("run.pb.gz")).unwrap();
    report(scratch, &["real", "--focus", "nap", "-o", "real/naps.pb.gz"]);
    assert_eq!(as_folded(scratch, &["real"]), as_folded(scratch, &[&recording]));
}
