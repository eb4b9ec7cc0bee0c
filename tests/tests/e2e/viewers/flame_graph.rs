//! The SVG flame graph, with and without its script.

use sampler_tests::{Need, Record, Scratch, Test, read_text, run, test, tools};
use serde::Deserialize;

use super::{CONTROL_NAME, HOSTILE_NAME, convert, deep_stack, drive, record_hostile, record_nothing};
use crate::fixtures::start_split;

pub fn tests() -> Vec<Test> {
    vec![
        test!(a_flame_graph_shows_a_recording_without_its_script),
        test!(a_flame_graph_zooms_and_searches),
        test!(a_flame_graph_is_small_and_well_formed_whatever_it_shows, Need::Tool("xmllint")),
    ]
}

#[derive(Debug, Deserialize)]
struct Look {
    frames: Vec<Frame>,
    tags: Vec<String>,
    title: String,
    facts: String,
    remark: String,
    legend: String,
    status: String,
    matched: String,
}

#[derive(Debug, Deserialize)]
struct Frame {
    name: String,
    details: String,
    label: String,
    x: f64,
    y: f64,
    width: f64,
    colour: [u8; 3],
    overflows: bool,
}

impl Look {
    fn find(&self, name: &str) -> Option<&Frame> {
        self.frames.iter().find(|frame| frame.name == name)
    }

    #[track_caller]
    fn frame(&self, name: &str) -> &Frame {
        self.find(name).unwrap_or_else(|| panic!("no {name:?} in {self:?}"))
    }

    #[track_caller]
    fn assert_width(&self, name: &str, share: f64) {
        assert!((self.frame(name).width - share * self.frame("all").width).abs() < 1.0, "{name}: {share} of {self:?}");
    }
}

fn a_flame_graph_shows_a_recording_without_its_script(scratch: &Scratch) {
    let target = start_split(scratch);
    let stacks = Record::new(scratch).args(&["-o", "out.svg", "--threads"]).seconds(0.6).attach(&target).stacks;
    let [still]: [Look; 1] = drive(scratch, "flame.js", &["out.svg"]);
    assert!(still.title.contains(&target.pid().to_string()), "{still:?}");
    assert!(still.facts.starts_with(&format!("{} samples of ", stacks.total())), "{still:?}");
    assert!(still.remark.contains("complete") && still.remark.contains("0 lost"), "{still:?}");
    assert_eq!(still.frames.iter().filter(|frame| frame.name == "split").count(), 2, "a process and a thread");
    let parent = still.frame("run_split");
    for name in ["half", "three_tenths", "fifth"] {
        let (frame, samples) = (still.frame(name), stacks.count(|stack| stack.has(name)));
        still.assert_width(name, samples as f64 / stacks.total() as f64);
        assert!(frame.details.starts_with(&format!("{samples} samples")) && frame.label == name, "{frame:?}");
        assert!(frame.y < parent.y && frame.x >= parent.x, "{frame:?} on {parent:?}");
    }
}

fn a_flame_graph_zooms_and_searches(scratch: &Scratch) {
    let folded = format!(
        "app;_start;run (a.py);parse;parse;read_[k] 300\napp;_start;run (a.py);parse 100\n\
         app;_start;run (a.py);{HOSTILE_NAME};parse 100\napp;_start;run (a.py);{HOSTILE_NAME} 300\n\
         app;[truncated];a_name_that_is_far_too_long_for_its_frame 190\napp;_start;tower;{} 10\n",
        deep_stack(40)
    );
    convert(scratch, &folded, &["-o", "out.svg"]);
    let click = format!("click:{HOSTILE_NAME}");
    let steps = ["out.svg", "hover:read_[k]", "press:/", "type:PARS", "press:Escape", "press:/", "type:^pars"];
    let steps = [&steps[..], &[&click, "press:Escape", "click:tower"]].concat();
    let [still, hovered, _, in_capitals, _, _, searched, zoomed, reset, tower]: [Look; 10] =
        drive(scratch, "flame.js", &steps);

    let colour = |name| still.frame(name).colour;
    assert!(matches!(colour("run (a.py)"), [red, green, blue] if blue > green && green > red), "{still:?}");
    assert!(matches!(colour("parse"), [red, green, blue] if red > green && green > blue), "{still:?}");
    assert!(matches!(colour("read_[k]"), [red, green, blue] if green > red && green > blue), "{still:?}");
    assert!(matches!(colour("[truncated]"), [red, _, blue] if red.abs_diff(blue) < 16), "{still:?}");
    assert!(["Python 0%", "native 70%", "kernel 30%", "truncated"].iter().all(|entry| still.legend.contains(entry)));
    assert_eq!(still.frame(HOSTILE_NAME).label, HOSTILE_NAME);
    assert_eq!(still.tags, ["g", "rect", "script", "style", "svg", "text", "title"]);
    assert!(still.frame("a_name_that_is_far_too_long_for_its_frame").label.ends_with('…'));

    assert_eq!(hovered.status, "read_[k] · 300 samples (30.00%), self 300 samples (30.00%)");
    assert_eq!(in_capitals.matched, "0.00% matched");
    assert_eq!(searched.matched, "50.00% matched", "recursion counts once");
    assert_ne!(searched.frame("parse").colour, colour("parse"));
    assert_eq!(zoomed.matched, "50.00% matched, 25.00% of the zoom");
    zoomed.assert_width(HOSTILE_NAME, 1.0);
    zoomed.assert_width("parse", 0.25);
    assert!(zoomed.find("read_[k]").is_none());
    reset.assert_width(HOSTILE_NAME, 0.4);
    let labels = |look: &Look| look.frames.iter().map(|frame| frame.label.clone()).collect::<Vec<_>>();
    assert_eq!(labels(&reset), labels(&still));

    assert!(still.find("f39").is_none());
    assert!(tower.frame("f39").label == "f39" && tower.frame("f39").y < tower.frame("f0").y);
    for look in [still, zoomed, reset, tower] {
        assert!(look.frames.iter().all(|frame| !frame.overflows), "{look:?}");
    }
}

fn a_flame_graph_is_small_and_well_formed_whatever_it_shows(scratch: &Scratch) {
    let text_of = |file: &str| {
        let xmllint = run(scratch.command(tools::path("xmllint")).args(["--xpath", "string(/)", file]));
        xmllint.expect_status(0).stdout
    };
    record_hostile(scratch, "hostile.svg");
    let text = text_of("hostile.svg");
    assert!([CONTROL_NAME[1], HOSTILE_NAME, "main?"].iter().all(|name| text.contains(name)), "{text}");

    record_nothing(scratch, "empty.svg");
    assert!(text_of("empty.svg").contains("No samples"));

    convert(scratch, &format!("{} 1\n", deep_stack(90_000)), &["-o", "deep.svg"]);
    assert!(text_of("deep.svg").contains("The deepest frames are left out"));

    let crowd: String = (0..20_000).map(|index| format!("main;crowd;leaf{index} 1\n")).collect();
    convert(scratch, &format!("{crowd}main;{} 20000\n", "long".repeat(50_000)), &["-o", "wide.svg"]);
    let text = text_of("wide.svg");
    assert!(
        text.contains("crowd\n20,000 samples (50.00%)") && text.contains("narrowest frames are left out"),
        "{text}"
    );
    let before_script = read_text(scratch.join("wide.svg")).find("<script>").unwrap();
    assert!(before_script < 9_000, "{before_script} bytes");
}
