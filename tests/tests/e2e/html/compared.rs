//! The pictures of a comparison: its report, and its SVG flame graph.

use sampler_tests::{Build, Record, Scratch, Test, read_text, run, sampler, test};
use serde::Deserialize;
use serde_json::{from_value, json};

use super::browser::Browser;
use super::page::Page;
use crate::fixtures::recording_tests;

/// Each side has 10,000 samples, so a hundred are one percent. Both together are 13,500 wide.
const BASE: &str = "\
app;main;steady;a 1000\napp;main;steady;b 1000\napp;main;steady;c 1000\napp;main;steady;d 1000\napp;main;steady;e 1000
app;main;parse 1000\napp;main;sort 2500\napp;main;compress 1500
";
const NEW: &str = "\
app;main;steady;a 1020\napp;main;steady;b 980\napp;main;steady;c 1000\napp;main;steady;d 1000\napp;main;steady;e 1000
app;main;parse 3200\napp;main;sort 500\napp;main;validate 1300
";
const HOSTILE_NAME: &str = "</script><b>=1+1";

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        test!(a_comparisons_graph_shows_both_sides),
        test!(a_comparisons_findings_and_table_lead_into_the_graph),
        test!(a_comparisons_svg_shows_both_sides),
        test!(a_comparison_of_equal_sides_has_no_colour),
        test!(a_comparisons_filters_are_named),
        test!(a_comparisons_names_stay_text),
        test!(a_comparison_of_bytes_speaks_of_sizes),
    ];
    tests.extend(recording_tests([test!(a_comparison_of_recordings_shows_what_changed)]));
    tests
}

fn compare(scratch: &Scratch, base: &str, new: &str) {
    scratch.write("base.folded", base);
    scratch.write("new.folded", new);
    compare_files(scratch, &["base.folded", "new.folded", "--per", "share"]);
}

fn compare_files(scratch: &Scratch, arguments: &[&str]) {
    run(sampler(scratch).args(["diff", "-o", "out.html", "-o", "out.svg"]).args(arguments)).expect_status(0);
}

fn hue([red, _, blue]: [i32; 3]) -> &'static str {
    match red - blue {
        30.. => "orange",
        ..=-30 => "blue",
        -3..=3 => "grey",
        _ => "tinted",
    }
}

#[derive(Debug, Deserialize)]
struct Frame {
    name: String,
    details: String,
    label: String,
    width: f64,
    colour: [i32; 3],
    is_hatched: bool,
}

fn open_svg(browser: &mut Browser, scratch: &Scratch) -> Vec<Frame> {
    browser.navigate(&format!("file://{}", scratch.join("out.svg").display()));
    let frames = svg_frames(browser);
    assert!(browser.events_called("Runtime.exceptionThrown").is_empty());
    assert_eq!(browser.evaluate("document.querySelectorAll('parsererror, b').length"), 0);
    frames
}

fn svg_frames(browser: &mut Browser) -> Vec<Frame> {
    let script = r"[...document.querySelectorAll('#frames > g:not(.hidden)')].map(({ children: [title, box, text] }) => {
        const [name, details] = title.textContent.split('\n'), fill = box.getAttribute('fill');
        const stripe = fill.startsWith('url') && document.querySelector(fill.slice(4, -1)).lastChild;
        const colour = getComputedStyle(stripe || box).fill.match(/\d+/g).map(Number);
        return { name, details, label: text?.textContent ?? '', width: box.width.baseVal.value, colour, is_hatched: !!stripe };
    })";
    from_value(browser.evaluate(script)).unwrap()
}

#[track_caller]
fn frame<'a>(frames: &'a [Frame], name: &str) -> &'a Frame {
    frames.iter().find(|frame| frame.name == name).unwrap_or_else(|| panic!("no {name} in {frames:#?}"))
}

#[track_caller]
fn assert_marks_the_four_changes(frames: &[Frame]) {
    for (name, label, colour, is_hatched) in [
        ("parse", "▲ parse", "orange", false),
        ("sort", "▼ sort", "blue", false),
        ("validate", "+ validate", "orange", true),
        ("compress", "− compress", "blue", true),
    ] {
        let frame = frame(frames, name);
        assert_eq!((frame.label.as_str(), hue(frame.colour), frame.is_hatched), (label, colour, is_hatched));
    }
}

fn a_comparisons_graph_shows_both_sides(scratch: &Scratch) {
    compare(scratch, BASE, NEW);
    let mut page = Page::open(scratch, "out.html");
    assert_eq!(page.texts("#legend li"), ["▲ slower", "+ new", "▼ faster", "− gone", "no clear change"]);
    for _theme in ["light", "dark"] {
        for (across, status, colour, is_hatched) in [
            (0.2, "steady · 0", "grey", false),
            (0.5, "parse · +22.0% (+220.0%)", "orange", false),
            (0.7, "sort · −20.0% (−80.0%)", "blue", false),
            (0.85, "compress · −15.0% (−100.0%)", "blue", true),
            (0.95, "validate · +13.0%", "orange", true),
        ] {
            let colours = [0.0, 0.002, 0.004].map(|step| page.colour_at(across + step, 3));
            assert_eq!(page.frame_at(across, 3), status);
            assert_eq!(colours.map(hue), [colour; 3], "{status}: {colours:?}");
            assert_eq!(colours != [colours[0]; 3], is_hatched, "{status}: {colours:?}");
        }
        page.press("t");
    }
    assert_eq!(page.texts("#tooltip dd"), ["+13.0%", "0", "13.0%", "0 → 13.0%", "+ new"]);
    assert_eq!((hue(page.colour_at(0.03, 4)), page.frame_at(0.03, 4).as_str()), ("grey", "a · +0.2% (+2.0%)"));

    page.click("#widths button", "Base");
    assert!(page.frame_at(0.74, 3).starts_with("sort") && page.frame_at(0.99, 3).starts_with("parse"));
    page.press("w");
    assert!(page.frame_at(0.81, 3).starts_with("parse") && page.frame_at(0.99, 3).starts_with("sort"));
    page.press("w 2 / Enter ArrowDown ArrowDown ArrowDown ArrowDown ArrowRight Enter");
    assert_eq!(page.texts("#crumbs :is(button, span)"), ["all", "app", "main", "parse", "10.0% → 32.0%"]);
    page.press("Escape");
    page.search("^compress");
    assert_eq!((page.text("#matched").as_str(), page.names()), ("11.1% matched", vec!["compress".to_owned()]));
    page.assert_quiet();
}

fn a_comparisons_findings_and_table_lead_into_the_graph(scratch: &Scratch) {
    compare(scratch, BASE, NEW);
    let mut page = Page::open(scratch, "out.html");
    assert!(page.text("#overall").contains("4 findings") && page.text("#method").contains("could show"));
    let paths = ["parse", "sort", "compress", "validate"].map(|name| format!("app › main › {name}"));
    assert_eq!(page.texts("#findings .path"), paths);
    page.click("#widths button", "New");
    page.click("#findings button", "− gone");
    assert_eq!(page.texts("#crumbs [aria-current], #widths [aria-pressed=true]"), ["Both", "compress"]);
    page.press("n");
    assert_eq!(page.text("#crumbs [aria-current]"), "validate");

    let row = page.row("parse");
    let cells = ["Base self", "New self", "Self change", "By self"].map(|title| row[title].as_str());
    assert_eq!(cells, ["10.0%", "32.0%", "+22.0%", "▲ slower"]);
    assert!(row["95% interval"].starts_with('+') && row["95% interval"].contains(" to +"), "{row:?}");
    let row = page.row("steady");
    assert_eq!(["Base self", "New total", "By total"].map(|title| row[title].as_str()), ["0", "50.0%", "unclear"]);
    page.click("th button", "Base self");
    assert_eq!(page.names()[..2], ["sort", "compress"]);
    page.click("#functions bdi", "sort");
    assert_eq!(page.texts("#crumbs button"), ["all", "app", "main", "sort"]);
    page.assert_quiet();
}

fn a_comparisons_svg_shows_both_sides(scratch: &Scratch) {
    compare(scratch, BASE, NEW);
    let mut browser = Browser::start(scratch);
    let frames = open_svg(&mut browser, scratch);
    assert_marks_the_four_changes(&frames);
    for (name, samples) in [("parse", 3200.0), ("sort", 2500.0), ("compress", 1500.0), ("validate", 1300.0)] {
        assert!((frame(&frames, name).width - frames[0].width * samples / 13_500.0).abs() < 1.0, "{name}: {frames:#?}");
    }
    assert_eq!(["a", "b", "steady"].map(|name| hue(frame(&frames, name).colour)), ["grey"; 3]);
    assert_eq!(frame(&frames, "parse").details, "base 10.0%, new 32.0%, change +22.0%: slower");
    let words = browser
        .evaluate("[...document.querySelectorAll('#facts, .note, #legend')].map((each) => each.textContent).join()");
    for expected in ["4 findings", "compress: gone", "as shares", "no clear change"] {
        assert!(words.as_str().unwrap().contains(expected), "{expected} in {words}");
    }

    let middle =
        "{ const box = document.querySelector('[data-sign^=−] rect').getBoundingClientRect(); [box.x + 9, box.y + 9] }";
    let middle = from_value(browser.evaluate(middle)).unwrap();
    browser.drag(middle, middle);
    let labels: Vec<_> = svg_frames(&mut browser).into_iter().map(|frame| frame.label).collect();
    assert_eq!(labels, ["all", "app", "main", "− compress"]);

    let tower = |name: &str, height| (0..height).map(|level| format!("{name}{level};")).collect::<String>();
    let base = format!("{BASE}app;{}idle 500\n", tower("grey", 60));
    compare(scratch, &base, &format!("{base}app;{}added 700\n", tower("grey", 30)));
    let frames = open_svg(&mut browser, scratch);
    assert!(frame(&frames, "added").is_hatched && frames.iter().all(|frame| frame.name != "idle"), "{frames:#?}");
}

fn a_comparison_of_equal_sides_has_no_colour(scratch: &Scratch) {
    compare(scratch, BASE, BASE);
    let mut page = Page::open(scratch, "out.html");
    assert!(page.texts("#findings li").is_empty() && page.text("#overall").contains("no function changed"));
    assert!(page.rows().iter().all(|row| row["By self"] == "unclear" && row["By total"] == "unclear"));
    assert_eq!(page.frame_at(0.95, 3), "parse · 0");
    assert_eq!([0.2, 0.6, 0.8, 0.95].map(|across| hue(page.colour_at(across, 3))), ["grey"; 4]);
    let frames = open_svg(&mut page.browser, scratch);
    assert_eq!(frames.len(), 12);
    assert!(frames.iter().all(|frame| hue(frame.colour) == "grey" && frame.label == frame.name), "{frames:#?}");
}

fn a_comparisons_filters_are_named(scratch: &Scratch) {
    scratch.write("base.folded", BASE);
    scratch.write("new.folded", NEW);
    compare_files(scratch, &["base.folded", "new.folded", "--ignore", "sort"]);
    let method = Page::open(scratch, "out.html").text("#method");
    assert!(method.contains("--ignore 'sort'"), "{method}");
}

fn a_comparisons_names_stay_text(scratch: &Scratch) {
    let rename = |stacks: &str| stacks.replace("parse", HOSTILE_NAME).replace("compress", "a\x01\x1b[2J\"&]]>z");
    let (shown, base) = ("a??[2J\"&]]>z", "<b>&.folded");
    scratch.write(base, rename(BASE));
    scratch.write("new.folded", rename(NEW));
    compare_files(scratch, &[base, "new.folded"]);
    let mut page = Page::open(scratch, "out.html");
    assert_eq!(page.text("#title"), "<b>&.folded → new.folded");
    assert!(page.text("#findings").contains(HOSTILE_NAME) && page.text("#findings").contains(shown));
    assert_eq!(page.row(shown)["By self"], "− gone");
    assert!(page.frame_at(0.5, 3).starts_with(HOSTILE_NAME));
    assert_eq!(
        page.browser.evaluate("[document.scripts.length, document.querySelectorAll('b').length]"),
        json!([2, 0])
    );
    page.assert_quiet();
    let frames = open_svg(&mut page.browser, scratch);
    assert_eq!(frame(&frames, HOSTILE_NAME).label, format!("▲ {HOSTILE_NAME}"));
    assert!(frame(&frames, shown).is_hatched);
}

fn a_comparison_of_recordings_shows_what_changed(scratch: &Scratch) {
    let program = Build::new(scratch, "changed.c").flags(&["-fno-optimize-sibling-calls"]).compile();
    Record::new(scratch).args(&["-o", "base.pb.gz"]).launch([program.as_os_str()]);
    Record::new(scratch).args(&["-o", "new.pb.gz"]).launch([program.as_os_str(), "new".as_ref()]);
    compare_files(scratch, &["base.pb.gz", "new.pb.gz"]);
    let mut page = Page::open(scratch, "out.html");
    let verdicts = ["parse", "sort", "validate", "compress"].map(|name| page.row(name)["By self"].clone());
    assert_eq!(verdicts, ["▲ slower", "▼ faster", "+ new", "− gone"]);
    page.click("#findings button", "− gone");
    assert!(page.texts("#crumbs button").ends_with(&["save", "compress"].map(String::from)));
    assert!(page.text("#crumbs span").ends_with(" ms → 0"));
    assert_marks_the_four_changes(&open_svg(&mut page.browser, scratch));
}

fn a_comparison_of_bytes_speaks_of_sizes(scratch: &Scratch) {
    for (name, [parse, sort]) in [("base", [1, 3]), ("new", [3, 1])] {
        let samples = [vec![[0]; 1000 * parse], vec![[1]; 1000 * sort], vec![[2]; 6000]].concat();
        let profile = json!({
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "shared": {"frames": [{"name": "parse"}, {"name": "sort"}, {"name": "steady"}]},
            "profiles": [{
                "type": "sampled", "name": name, "unit": "bytes", "startValue": 0, "endValue": 10_000 << 10,
                "samples": samples,
                "weights": vec![1024; 10_000],
            }],
        });
        scratch.write(format!("{name}.speedscope.json"), profile.to_string());
    }
    compare_files(scratch, &["base.speedscope.json", "new.speedscope.json", "--per", "run"]);
    let mut page = Page::open(scratch, "out.html");
    assert_eq!(["parse", "sort"].map(|name| page.row(name)["By self"].clone()), ["▲ larger", "▼ smaller"]);
    for text in [page.text("body"), read_text(scratch.join("out.svg"))] {
        assert!(text.contains("▲ larger") && !text.contains("▲ slower"), "{text}");
    }
}
