//! The pictures of a real PyTorch script, worked as someone would who looks for its slow line.

use sampler_tests::{Record, Scratch, Test, run, sampler, target_source, test, text_of, wait_until};
use serde_json::{Value, from_value};

use super::page::{Page, count};
use crate::agent::pytorch::{PYTORCH, environment};
use crate::fixtures::recording_tests;

pub fn tests() -> Vec<Test> {
    recording_tests([test!(a_pytorch_profile_is_explored, PYTORCH)])
}

fn a_pytorch_profile_is_explored(scratch: &Scratch) {
    let (python, script) = (environment().join("bin/python"), target_source("python/training.py"));
    for (file, arguments) in [("run.pb.gz", &[][..]), ("slower.pb.gz", &["slower"])] {
        Record::new(scratch).args(&["-o", file]).launch([&[text_of(&python), text_of(&script)], arguments].concat());
    }
    let convert = |arguments: &str| run(sampler(scratch).args(arguments.split(' '))).expect_status(0).stdout;
    convert("report run.pb.gz -o out.html -o out.svg");
    convert("report run.pb.gz -o bare.html --no-source");
    convert("diff run.pb.gz slower.pb.gz -o diff.html -o diff.svg");
    let mut page = Page::open(scratch, "out.html");
    the_summary_leads_to_the_line(&mut page, &convert("report run.pb.gz --summary"));
    page.load(scratch, "out.html");
    labels_filter_and_split(&mut page);
    page.load(scratch, "out.html");
    a_zoom_survives_a_change_of_frames(&mut page);
    page.load(scratch, "out.html");
    let shares = search_finds_what_is_shown(&mut page);
    for file in ["out.html", "diff.html"] {
        page.load(scratch, file);
        the_view_is_in_the_address(&mut page);
        page.load(scratch, file);
        all_stays_in_view_in_a_small_window(&mut page);
    }
    page.load(scratch, "bare.html");
    assert!(page.text("#findings").contains("training.py:12") && !page.text("main").contains("the costliest"));
    the_svgs_open_on_what_matters(&mut page, scratch, &shares);

    let tree = convert("report run.pb.gz --tree");
    assert!(tree.contains("(through ") && tree.contains("augment (training.py)"), "{tree}");
}

fn the_summary_leads_to_the_line(page: &mut Page, summary: &str) {
    let (heading, rows) = (page.text("#overall"), page.texts("#findings .text > span:first-child"));
    assert!(summary.starts_with(&heading) && rows.iter().all(|row| summary.contains(row)), "{rows:?} in {summary}");
    assert!(rows[0].starts_with("training.py:12  augment") && page.is_in_view("#findings li"), "{rows:?}");
    page.click("#findings button", "");
    assert!(page.text("#status").starts_with("augment") && page.is_in_view("#tooltip"), "{}", page.text("#status"));
    assert!(page.text("#lines .costliest").ends_with("range(ROUNDS))  # the costliest"), "{}", page.text("#lines"));
    assert!(page.text("#lines").contains("def augment(batch):"), "{}", page.text("#lines"));

    page.press("Escape");
    page.click("#modes button", "Own");
    page.click("th button", "Total");
    let names = page.names();
    assert!(names.contains(&"train".to_owned()) && !names.contains(&"_start".to_owned()), "{names:?}");
}

fn labels_filter_and_split(page: &mut Page) {
    let whole = page.total();
    page.choose("by", "Split by thread");
    page.search("trainer");
    // Two threads have that name.
    let frames = [0, 1].map(|_| {
        page.press("n");
        page.text("#status")
    });
    assert!(frames[0] != frames[1] && frames.iter().all(|frame| frame.starts_with("trainer (")), "{frames:?}");
    page.press("Escape Escape");
    page.choose("where", frames[0].split(" · ").next().unwrap());
    let samples = count(frames[0].split(" · ").last().unwrap().trim_end_matches(" samples"));
    assert_eq!(page.total(), samples);
    page.click("#chips button", "Only trainer");
    assert_eq!(page.total(), whole);
}

fn a_zoom_survives_a_change_of_frames(page: &mut Page) {
    page.search("^train$");
    page.press("n Enter");
    let zoomed = page.total();
    for (frames, is_shown) in [("Python", true), ("Native", false), ("Own", true), ("All", true), ("Mixed", true)] {
        page.click("#modes button", frames);
        assert_eq!(page.text("#crumbs [aria-current]") == "train", is_shown, "{frames}");
        // With every frame shown, the interpreter has several ways to the function, and the zoom is on the widest.
        let least = if frames == "All" { zoomed / 3 } else { zoomed - zoomed / 20 };
        assert!(
            !is_shown || (least..=zoomed + zoomed / 20).contains(&page.total()),
            "{frames}: {} of {zoomed}",
            page.total()
        );
    }
}

/// Gives each search with the percentage that it matched.
fn search_finds_what_is_shown(page: &mut Page) -> Vec<(&'static str, f64)> {
    let marked = "{ const { data } = strip.getContext('2d').getImageData(0, 0, strip.width, strip.height);
        data.filter((red, at) => at % 4 === 0 && red > data[at + 1] + 80 && data[at + 2] > data[at + 1] + 80).length }";
    assert_eq!(page.browser.evaluate(marked), 0);
    let searches =
        ["augment (training.py)", "targets/python/training.py", "libtorch_cpu", "^(train|augment)$", "operator()"];
    let shares = searches.map(|text| {
        page.search(text);
        let matched = page.text("#matched");
        assert!(page.browser.evaluate(marked) != 0 || text == "operator()", "{text} is not on the timeline");
        (
            text,
            matched
                .split('%')
                .next()
                .unwrap()
                .trim_start_matches('<')
                .parse()
                .unwrap_or_else(|_| panic!("{text}: {matched}")),
        )
    });
    assert!(page.names().iter().all(|name| name.contains("operator()")), "{:?}", page.names());
    // With backtracking, each of these would outlast the browser's patience.
    for text in [".*.*.*.*.*.*.*zzq", r"^(\w+\W*)+zzq$"] {
        page.search(text);
        assert_eq!(page.text("#matched"), "No match");
    }
    shares.into()
}

fn the_view_is_in_the_address(page: &mut Page) {
    let look = |page: &mut Page| {
        (page.texts("#crumbs :is(button, span), [aria-pressed=true], [aria-sort], #matched"), page.names())
    };
    let first = look(page);
    page.press("2");
    page.click("th button", "Function");
    page.search("^train$");
    let before_zoom = look(page);
    page.press("n Enter");
    let last = look(page);
    assert!(last != before_zoom && page.text("#crumbs [aria-current]") == "train", "{last:?}");

    let link = page.browser.evaluate("location.href");
    page.browser.evaluate("history.back()");
    wait_until("Back undoes the zoom", || look(page) == before_zoom);
    page.browser.evaluate("history.go(-3)");
    wait_until("Back leads to the first view", || look(page) == first);
    page.browser.navigate("about:blank");
    page.load_address(link.as_str().unwrap());
    assert_eq!(look(page), last);
}

fn all_stays_in_view_in_a_small_window(page: &mut Page) {
    page.browser.resize_to(800, 600, 1);
    page.wait_for_paint();
    for keys in ["ArrowUp", &["ArrowUp"; 30].join(" "), "Enter", "ArrowDown Backspace", "2 ArrowDown ArrowDown"] {
        page.press(keys);
        assert!(page.is_in_view("#tooltip") && !page.text("#tooltip dd").is_empty(), "after {keys}");
    }
    let is_cut = "[...document.querySelectorAll('#functions :is(th, td):not(.name), #crumbs span')]
        .some((cell) => cell.scrollWidth > cell.clientWidth + 1) || document.documentElement.scrollWidth > innerWidth";
    assert_eq!(page.browser.evaluate(is_cut), false);
    page.browser.evaluate("functions.tBodies[0].rows[0].focus(); functions.parentElement.scrollLeft = 1e4");
    page.press(&["ArrowDown"; 30].join(" "));
    page.press(&["ArrowUp"; 20].join(" "));
    page.browser.evaluate("functions.parentElement.scrollLeft = 1e4");
    assert!(page.is_on_top("tr:focus .name") && page.is_on_top("tr:focus td:last-child"));
    page.browser.resize(1280, 1);
}

fn the_svgs_open_on_what_matters(page: &mut Page, scratch: &Scratch, shares: &[(&str, f64)]) {
    let labels = "[...document.querySelectorAll('#frames > g:not(.hidden) > text')].map((text) => text.textContent)";
    for file in ["diff.svg", "out.svg"] {
        page.browser.navigate(&format!("file://{}", scratch.join(file).display()));
        let shown: Vec<String> = from_value(page.browser.evaluate(labels)).unwrap();
        let height = page.browser.evaluate("document.documentElement.viewBox.baseVal.height").as_f64().unwrap();
        assert!(
            height < 1000.0 && shown.iter().any(|text| text.contains("augment")),
            "{file} is {height} high: {shown:?}"
        );
    }
    for (text, share) in shares {
        let search = format!(
            "{{ const box = document.querySelector('input'); box.value = {}; box.dispatchEvent(new Event('input'));
                parseFloat(document.getElementById('matched').textContent.replace('At least ', '')) }}",
            Value::from(*text)
        );
        // The picture leaves out its narrowest frames.
        let in_svg = page.browser.evaluate(&search).as_f64().unwrap();
        assert!((share - 3.0..=share + 0.1).contains(&in_svg), "{text}: {in_svg}% of {share}%");
    }
    page.browser.evaluate("document.querySelector('#cut .link').dispatchEvent(new Event('click', { bubbles: true }))");
    assert!(page.browser.evaluate("document.documentElement.viewBox.baseVal.height").as_f64().unwrap() > 1000.0);
}
