//! Reports of real recordings, with their events, threads, timeline and health.

use sampler_tests::{Build, Record, Scratch, Test, test};

use super::assert_agrees;
use super::page::{Page, count};
use crate::fixtures::{recording_tests, start_source};

const OUTPUTS: [&str; 4] = ["-o", "out.html", "-o", "out.totals.json"];

pub fn tests() -> Vec<Test> {
    recording_tests([
        test!(events_have_columns_and_a_switch),
        test!(threads_and_time_ranges_are_selected),
        test!(a_range_cuts_a_wait),
        test!(a_range_has_the_memory_that_grew_in_it),
    ])
}

fn events_have_columns_and_a_switch(scratch: &Scratch) {
    let program = Build::new(scratch, "counters/faults.c").compile();
    let options = ["-e", "cpu-clock", "-e", "page-faults", "--show", "page-faults", "--sort", "total"];
    let totals =
        Record::new(scratch).args(&options).args(&OUTPUTS).args(&["--tag", "build=<b>"]).launch([program]).totals;
    let mut page = Page::open(scratch, "out.html");
    assert_agrees(&mut page, scratch);
    let (row, function) = (page.row("work"), totals.function("work"));
    assert_eq!(count(&row["page-faults"]), function.events["page-faults"].total);
    let rate = function.derived["page-faults/ms"].total.expect("enough samples for a ratio");
    assert!((row["page-faults/ms"].parse::<f64>().unwrap() - rate).abs() < 0.006, "{rate} in {row:?}");
    page.click("#sides button", "Self");
    assert_eq!(page.row("work")["page-faults/ms"], "–");

    page.press("e");
    let health = &totals.run.health;
    assert_eq!(page.total(), health.events[0].taken);
    assert_eq!(count(&page.texts("#headline dd")[2]), health.taken);
    assert!(page.text("#health").replace(',', "").contains(&format!("{} complete", health.complete)));
    assert!(page.texts("#run dd").contains(&"build=<b>".to_owned()));
    page.assert_quiet();
}

fn threads_and_time_ranges_are_selected(scratch: &Scratch) {
    let target = start_source(scratch, "processes/threads.c", &["few"]);
    let record = Record::new(scratch).args(&["-e", "cpu-clock", "--threads"]).args(&OUTPUTS);
    let recording = record.attach_and_cue(&target);
    let mut page = Page::open(scratch, "out.html");
    assert_agrees(&mut page, scratch);
    assert!(page.frame_at(0.05, 2).starts_with("early-"));

    page.browser.evaluate("where.focus()");
    page.press("ArrowDown");
    let chosen = page.browser.evaluate("where.selectedOptions[0].text.split(' ')[0]");
    assert_eq!(page.total(), recording.stacks.count(|stack| chosen == stack.root()), "{chosen}");
    assert!(page.total() > 0);
    page.assert_quiet();

    // One program runs before the other, so at most one of them is on both sides of any moment.
    let [first, second] = ["first", "second"].map(|name| {
        let rename = format!("-Drun_split={name}_round");
        Build::new(scratch, "split.c").flags(&[&rename]).output(name).compile()
    });
    let script = format!("{} 300; {} 300", first.display(), second.display());
    let record = Record::new(scratch).args(&["-e", "cpu-clock", "--focus", "_round"]).args(&OUTPUTS);
    let whole = record.launch(["sh", "-c", &script]).totals.run.total;
    page.load(scratch, "out.html");
    page.search("_round");
    let mut parts = Vec::new();
    for (from, to) in [(0.5, -0.005), (0.5, 1.005)] {
        page.select_range(from, to);
        let rows = page.rows();
        let of = |name| rows.iter().find(|row| row["Function"] == name).map_or(0, |row| count(&row["Total"]));
        parts.push((page.total(), of("first_round"), of("second_round")));
    }
    let [(early, _, early_second), (late, late_first, _)] = parts[..] else { unreachable!() };
    assert!((early + late).abs_diff(whole) <= 1 && early.max(late) < whole, "{parts:?} of {whole}");
    assert!(early_second <= 1 || late_first <= 1, "out of order: {parts:?}");

    page.click("#whole-run", "");
    assert_eq!(page.total(), whole);
    page.press("r ArrowRight");
    assert!(page.text("#range").starts_with("0.00") && page.total() < whole);
    page.press("Escape Escape");
    assert_eq!(page.total(), whole);
    page.assert_quiet();
}

fn a_range_cuts_a_wait(scratch: &Scratch) {
    // It waits for a cue that never comes, so its one wait spans the recording.
    let target = start_source(scratch, "split.c", &["1", "cue"]);
    Record::new(scratch).args(&["--mode", "wall"]).args(&OUTPUTS).seconds(0.5).attach(&target);
    let mut page = Page::open(scratch, "out.html");
    let milliseconds = |page: &mut Page| match page.text("#crumbs span").split_once(' ') {
        Some((number, "ms")) => number.parse::<f64>().unwrap(),
        Some((number, "s")) => number.parse::<f64>().unwrap() * 1000.0,
        other => panic!("not a time: {other:?}"),
    };
    let whole = milliseconds(&mut page);
    page.select_range(0.5, 0.75);
    let part = milliseconds(&mut page);
    assert!(whole > 400.0 && (0.22..0.35).contains(&(part / whole)), "{part} of {whole} ms");
    page.assert_quiet();
}

fn a_range_has_the_memory_that_grew_in_it(scratch: &Scratch) {
    let target = start_source(scratch, "memory/steady.c", &["leak", "256"]);
    let totals = crate::memory::record(scratch).args(&OUTPUTS).seconds(1.5).attach_and_cue(&target).totals;
    let mut page = Page::open(scratch, "out.html");
    let mebibytes = |page: &mut Page| {
        let text = page.text("#crumbs span");
        text.strip_suffix(" MiB").unwrap_or_else(|| panic!("not a size: {text}")).parse::<f64>().unwrap()
    };
    assert!((mebibytes(&mut page) - (totals.run.total >> 20) as f64).abs() < 2.0);
    assert_eq!(page.row("fill_cache")["peak"], "64 MiB");
    // It leaks 37.5 MiB a second, and has filled its cache at the start.
    page.select_range(0.4, 0.9);
    let part = mebibytes(&mut page);
    assert!((20.0..36.0).contains(&part), "{part} MiB");
    page.assert_quiet();
}
