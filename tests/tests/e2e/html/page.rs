//! A report in the browser, as its user sees and works it.

use std::collections::BTreeMap;

use sampler_tests::{Scratch, wait_until};
use serde_json::{Value, from_value, json};

use super::browser::Browser;

const ROW_HEIGHT: f64 = 22.0;

/// A table row's cells by their column's title.
pub type Row = BTreeMap<String, String>;

pub struct Page {
    pub browser: Browser,
    url: String,
}

impl Page {
    pub fn open(scratch: &Scratch, name: &str) -> Self {
        let mut page = Self { browser: Browser::start(scratch), url: String::new() };
        page.browser.resize(1280, 1);
        page.load(scratch, name);
        page
    }

    #[track_caller]
    pub fn load(&mut self, scratch: &Scratch, name: &str) {
        // From one view of a file to another, the browser would not load it again.
        self.browser.navigate("about:blank");
        self.load_address(&format!("file://{}", scratch.join(name).display()));
    }

    #[track_caller]
    pub fn load_address(&mut self, address: &str) {
        self.url = address.split('#').next().unwrap().to_owned();
        self.browser.navigate(address);
        wait_until("the report is open", || self.browser.evaluate("document.body.ariaBusy") == "false");
        self.assert_quiet();
    }

    /// Requires that the console is empty, and that nothing but the page itself was requested.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        self.wait_for_paint();
        for method in ["Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"] {
            assert_eq!(self.browser.events_called(method), [&Value::Null; 0], "{method}");
        }
        let requests = self.browser.events_called("Network.requestWillBeSent");
        let urls: Vec<_> =
            requests.iter().map(|request| &request["request"]["url"]).filter(|url| *url != "data:,").collect();
        assert_eq!(urls, [&json!(self.url)]);
    }

    pub fn wait_for_paint(&mut self) {
        self.browser.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    pub fn press(&mut self, keys: &str) {
        self.browser.press(keys);
    }

    pub fn search(&mut self, text: &str) {
        self.press("/");
        self.browser.call("Input.insertText", json!({"text": text}));
        self.press("Enter");
    }

    /// The texts of the visible elements that match.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        from_value(self.browser.evaluate(&format!("{}.map((each) => each.textContent)", visible(selector)))).unwrap()
    }

    pub fn text(&mut self, selector: &str) -> String {
        self.texts(selector).concat()
    }

    /// Left, top, width and height of the first match whose text starts with `text`, once in view.
    #[track_caller]
    fn bounds(&mut self, selector: &str, text: &str) -> [f64; 4] {
        let script = format!(
            "{{ const found = {}.find((each) => each.textContent.startsWith({}));
                found.scrollIntoView({{block: 'center'}});
                const box = found.getBoundingClientRect();
                [box.x, box.y, box.width, box.height] }}",
            visible(selector),
            json!(text)
        );
        let bounds = from_value(self.browser.evaluate(&script)).unwrap();
        self.wait_for_paint();
        bounds
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let [x, y, width, height] = self.bounds(selector, text);
        let middle = [x + width / 2.0, y + height / 2.0];
        self.browser.drag(middle, middle);
    }

    /// Picks the first option of a menu that starts with `text`.
    #[track_caller]
    pub fn choose(&mut self, menu: &str, text: &str) {
        self.browser.evaluate(&format!(
            "{{ const menu = document.getElementById('{menu}');
                [...menu.options].find((option) => option.text.startsWith({})).selected = true;
                menu.dispatchEvent(new Event('change')) }}",
            json!(text)
        ));
    }

    /// Whether all of the first match is within the window.
    pub fn is_in_view(&mut self, selector: &str) -> bool {
        let test = "box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight && box.right <= innerWidth";
        self.browser
            .evaluate(&format!("{{ const box = {}[0]?.getBoundingClientRect(); !!box && {test} }}", visible(selector)))
            == true
    }

    /// Whether the first match can be seen near both its ends, with nothing above it.
    pub fn is_on_top(&mut self, selector: &str) -> bool {
        let script = format!(
            "{{ const found = {}[0], box = found.getBoundingClientRect();
                [box.left + 4, box.right - 4].every((x) => found.contains(document.elementFromPoint(x, box.top + 8))) }}",
            visible(selector)
        );
        self.browser.evaluate(&script) == true
    }

    /// Between two fractions of the run.
    pub fn select_range(&mut self, from: f64, to: f64) {
        let [x, y, width, _] = self.bounds("#strip", "");
        self.browser.drag([x + from * width, y + 20.0], [x + to * width, y + 20.0]);
    }

    /// The place in the graph at a fraction of its width, and a depth from the root.
    fn place(&mut self, across: f64, depth: u32) -> [f64; 2] {
        let grows_up = self.text("#views [aria-pressed=true]") == "Flame";
        let ([x, y, width, height], from_root) = (self.bounds("#graph", ""), (f64::from(depth) + 0.5) * ROW_HEIGHT);
        [x + across * width, if grows_up { y + height - from_root } else { y + from_root }]
    }

    /// Points at a frame, and reads the status line.
    pub fn frame_at(&mut self, across: f64, depth: u32) -> String {
        let place = self.place(across, depth);
        self.browser.point(place);
        self.text("#status")
    }

    pub fn click_frame(&mut self, across: f64, depth: u32) {
        let place = self.place(across, depth);
        self.browser.drag(place, place);
    }

    /// Red, green and blue, just above a frame's text.
    pub fn colour_at(&mut self, across: f64, depth: u32) -> [i32; 3] {
        let [x, y] = self.place(across, depth);
        let script = format!(
            "{{ const graph = document.getElementById('graph'), box = graph.getBoundingClientRect();
                const copy = new OffscreenCanvas(1, 1).getContext('2d');
                copy.drawImage(graph, Math.round((box.x - {x}) * devicePixelRatio), Math.round((box.y - {y} + 8) * devicePixelRatio));
                [...copy.getImageData(0, 0, 1, 1).data.slice(0, 3)] }}"
        );
        from_value(self.browser.evaluate(&script)).unwrap()
    }

    /// The function table's rows, as far as they are scrolled to. A name comes without its file.
    pub fn rows(&mut self) -> Vec<Row> {
        wait_until("the table follows the search", || self.browser.evaluate("functions.ariaBusy") == "false");
        let script = "{ const [head, ...rows] = document.getElementById('functions').rows;
            const titles = [...head.cells].map((cell) => cell.textContent);
            rows.map((row) => Object.fromEntries([...row.cells].map((cell, column) =>
                [titles[column], (cell.querySelector('bdi') ?? cell).textContent]))) }";
        from_value(self.browser.evaluate(script)).unwrap()
    }

    pub fn names(&mut self) -> Vec<String> {
        self.rows().iter().map(|row| row["Function"].clone()).collect()
    }

    #[track_caller]
    pub fn row(&mut self, name: &str) -> Row {
        let rows = self.rows();
        rows.iter().find(|row| row["Function"] == name).unwrap_or_else(|| panic!("no {name} in {rows:#?}")).clone()
    }

    /// The samples in the zoomed frame, from the breadcrumb.
    #[track_caller]
    pub fn total(&mut self) -> u64 {
        count(self.text("#crumbs span").split(' ').next().unwrap())
    }
}

fn visible(selector: &str) -> String {
    format!("[...document.querySelectorAll({})].filter((each) => each.checkVisibility())", json!(selector))
}

#[track_caller]
pub fn count(text: &str) -> u64 {
    text.replace(',', "").parse().unwrap_or_else(|_| panic!("not a count: {text:?}"))
}
