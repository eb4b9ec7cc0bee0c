//! A module is known by its build, and not by its path.

use std::fs;

use sampler_tests::{Build, Need, Record, Scratch, Test, Totals, run, sampler, test};
use serde_json::Value;

use crate::fixtures::recording_tests;
use crate::recordings::fixture;

pub fn tests() -> Vec<Test> {
    let mut tests = recording_tests([
        Test::new("copies_are_one_module", [Need::Tool("chroot")], |s| copies(s, "-Wl,--build-id")),
        Test::new("copies_with_no_id_are_one_module", [Need::Tool("chroot")], |s| copies(s, "-Wl,--build-id=none")),
        test!(builds_at_one_path_stay_apart, Need::Tool("unshare"), Need::Tool("readelf")),
    ]);
    tests.push(test!(stored_build_ids_are_read));
    tests
}

/// A program that burns in `work` for as many milliseconds as it is told.
fn build(scratch: &Scratch, folder: &str, flags: &[&str]) {
    scratch.folder(folder);
    let build = Build::new(scratch, "processes/worker.c").flags(&["-DWORK=work"]).flags(flags);
    build.output(&format!("{folder}/program")).compile();
}

/// Each row's module and total.
fn rows_of_work(totals: &Totals) -> Vec<(&str, u64)> {
    let rows = totals.functions.iter().filter(|row| row.name == "work");
    rows.map(|row| (row.module.as_deref().unwrap(), row.total)).collect()
}

fn report(scratch: &Scratch, arguments: &[&str]) -> String {
    run(sampler(scratch).arg("report").args(arguments)).expect_status(0).stdout
}

/// Each row's build id and total.
fn builds_of_work(scratch: &Scratch, recordings: &[&str]) -> Vec<(String, u64)> {
    let totals: Value =
        serde_json::from_str(&report(scratch, &[recordings, &["--format", "totals.json"]].concat())).unwrap();
    let rows = totals["functions"].as_array().unwrap().iter().filter(|row| row["name"] == "work");
    rows.map(|row| (row["build_id"].as_str().unwrap().to_owned(), row["total"].as_u64().unwrap())).collect()
}

fn copies(scratch: &Scratch, id_flag: &str) {
    build(scratch, "first", &["-static", id_flag]);
    fs::copy(scratch.join("first/program"), scratch.folder("second").join("program")).unwrap();
    let script = "chroot first /program 200; chroot second /program 200; second/program 200";
    let totals = Record::new(scratch).launch(["sh", "-c", script]).totals;
    assert!(matches!(rows_of_work(&totals)[..], [("program", 500..)]), "{:?}", rows_of_work(&totals));

    for folder in ["first", "second"] {
        Record::new(scratch).args(&["-o", &format!("{folder}.pb.gz")]).launch([&format!("{folder}/program"), "100"]);
    }
    assert_eq!(builds_of_work(scratch, &["first.pb.gz", "second.pb.gz"]).len(), 1);
}

fn builds_at_one_path_stay_apart(scratch: &Scratch) {
    scratch.folder("box");
    let ids = [("old", "-O1"), ("new", "-O2")].map(|(folder, level)| {
        build(scratch, folder, &[level, "-Wl,--build-id"]);
        let notes = scratch.run_tool("readelf", &["--notes", &format!("{folder}/program")]).stdout;
        notes.split_once("Build ID: ").unwrap().1.lines().next().unwrap().to_owned()
    });
    let in_box = |folder, ms| format!("unshare --mount sh -c 'mount --bind {folder} box && exec box/program {ms}'");
    let record = |file, script: &str| Record::new(scratch).args(&["-o", file]).launch(["sh", "-c", script]);

    record("both.pb.gz", &format!("{}; {}", in_box("old", 400), in_box("new", 200)));
    let builds = builds_of_work(scratch, &["both.pb.gz"]);
    assert!(matches!(&builds[..], [(old, 330..), (new, 150..330)] if [old, new] == [&ids[0], &ids[1]]), "{builds:?}");
    let text = report(scratch, &["both.pb.gz"]);
    assert!(ids.iter().all(|id| text.contains(&format!("work  [program@{id:.8}]"))), "{text}");

    record("old.pb.gz", &in_box("old", 200));
    record("new.pb.gz", &in_box("new", 200));
    let diff = run(sampler(scratch).args(["diff", "old.pb.gz", "new.pb.gz", "--format", "json"])).expect_status(0);
    let diff: Value = serde_json::from_str(&diff.stdout).unwrap();
    let rows: Vec<_> = diff["functions"].as_array().unwrap().iter().filter(|row| row["name"] == "work").collect();
    let is_on_both_sides =
        |row: &Value| ["base_self_share", "new_self_share"].iter().all(|key| row[key].as_f64() > Some(0.5));
    assert!(matches!(rows[..], [row] if is_on_both_sides(row)), "{rows:#?}");
}

/// The two builds were linked with the ids that they have here, and ran at one path.
fn stored_build_ids_are_read(scratch: &Scratch) {
    let builds = builds_of_work(scratch, &[&fixture("version-1-builds.pb.gz")]);
    let ids: Vec<_> = builds.iter().map(|(id, _)| id).collect();
    assert_eq!(ids, ["0123456789abcdef", "fedcba9876543210"]);

    // The first release stored one id for each path, among the run's facts.
    let by_path = builds_of_work(scratch, &[&fixture("version-1-build-by-path.pb.gz")]);
    assert!(matches!(&by_path[..], [(id, 15..)] if id == "0123456789abcdef"), "{by_path:?}");
}
