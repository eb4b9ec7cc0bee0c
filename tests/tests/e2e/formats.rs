//! Folded stacks and the three forms of totals, each read by a real parser.

use std::collections::BTreeSet;

use sampler_tests::{Record, Recording, Scratch, Test, Totals, read_text, run, test};

use crate::fixtures::{assert_profile_of_split, recording_tests, sampler_on, start_split};

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(folded_lines_are_distinct),
        test!(json_agrees_with_the_stacks),
        test!(csv_agrees_with_json),
        test!(text_agrees_with_json),
        test!(format_overrides_the_ending),
    ])
}

fn record_also(scratch: &Scratch, output: &str) -> Recording {
    let record = Record::new(scratch).args(&["--output", output]);
    record.attach(&start_split(scratch))
}

/// The rows of a CSV file, whose header must be the documented one.
pub fn csv_rows(text: &str) -> Vec<csv::StringRecord> {
    csv_rows_with(text, &[])
}

/// The same, where options have added columns.
pub fn csv_rows_with(text: &str, added: &[&str]) -> Vec<csv::StringRecord> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let columns = "name,file,module,self,self_percent,total,total_percent";
    assert_eq!(reader.headers().unwrap(), columns.split(',').chain(added.iter().copied()).collect::<Vec<_>>());
    reader.records().map(Result::unwrap).collect()
}

fn folded_lines_are_distinct(scratch: &Scratch) {
    let recording = record_also(scratch, "copy.collapsed");
    let folded = read_text(&recording.folded_path);
    assert_profile_of_split(&folded);
    assert_eq!(read_text(scratch.join("copy.collapsed")), folded);
    let distinct: BTreeSet<_> = recording.stacks.iter().map(|stack| &stack.frames).collect();
    assert_eq!(distinct.len(), folded.lines().count(), "{folded}");
}

fn json_agrees_with_the_stacks(scratch: &Scratch) {
    let Recording { stacks, totals, .. } = Record::new(scratch).attach(&start_split(scratch));
    assert_eq!(totals.run.total, stacks.total());
    let own: u64 = totals.functions.iter().map(|row| row.own).sum();
    assert_eq!(own, stacks.total());
    for name in ["_start", "main", "run_split", "half", "three_tenths", "fifth"] {
        let row = totals.function(name);
        let innermost = stacks.count(|stack| stack.frames.last().is_some_and(|last| last == name));
        assert_eq!(row.own, innermost, "{row:?}");
        assert_eq!(row.total, stacks.count(|stack| stack.has(name)), "{row:?}");
        assert_eq!(row.module.as_deref(), Some("split"), "{row:?}");
    }
    let half = totals.function("half");
    assert!(half.file.as_ref().is_some_and(|file| file.ends_with("split.c")), "{half:?}");
}

fn csv_agrees_with_json(scratch: &Scratch) {
    let totals = record_also(scratch, "out.csv").totals;
    let rows = csv_rows(&read_text(scratch.join("out.csv")));
    assert!(totals.function("half").own > 0);
    assert_eq!(rows.len(), totals.functions.len());
    for (row, function) in rows.iter().zip(&totals.functions) {
        assert_eq!(&row[0], function.name);
        assert_eq!(&row[1], function.file.as_deref().unwrap_or_default());
        for (column, count) in [(3, function.own), (5, function.total)] {
            assert_eq!(row[column].parse(), Ok(count), "{row:?}");
            let exact = 100.0 * count as f64 / totals.run.total as f64;
            let printed: f64 = row[column + 1].parse().unwrap();
            assert!((printed - exact).abs() < 0.06, "{exact}% in {row:?}");
        }
    }
}

fn text_agrees_with_json(scratch: &Scratch) {
    let totals = record_also(scratch, "out.txt").totals;
    let text = read_text(scratch.join("out.txt")).replace(',', "");
    let rows: Vec<Vec<_>> = text.lines().map(|row| row.split_whitespace().collect()).collect();
    let positions = ["half", "three_tenths", "fifth", "main"].map(|name| {
        let function = totals.function(name);
        let (own, total) = (function.own.to_string(), function.total.to_string());
        let position = rows.iter().position(|row| [name, &own, &total].iter().all(|cell| row.contains(cell)));
        position.unwrap_or_else(|| panic!("no row for {function:?} in\n{text}"))
    });
    assert!(positions.is_sorted(), "not by self cost:\n{text}");
}

fn format_overrides_the_ending(scratch: &Scratch) {
    let target = start_split(scratch);
    let options = ["--format", "csv", "-o", "out.totals.json"];
    run(sampler_on(scratch, &target).args(options)).expect_status(0);
    let rows = csv_rows(&read_text(scratch.join("out.totals.json")));
    assert_eq!(&rows[0][0], "half");
    // The control: the same name alone gives JSON.
    run(sampler_on(scratch, &target).args(&options[2..])).expect_status(0);
    let totals = Totals::parse(&read_text(scratch.join("out.totals.json")));
    assert_eq!(totals.names()[0], "half");
}
