//! The HTML report, written by the real binary and worked in headless Chromium.

mod browser;
mod compared;
mod converted;
mod page;
mod pytorch;
mod recorded;

pub use page::Page;
use page::count;
use sampler_tests::{Function, Need, Scratch, Test, read_text};
use serde_json::{Value, from_value};

pub fn tests() -> Vec<Test> {
    let tests =
        converted::tests().into_iter().chain(recorded::tests()).chain(compared::tests()).chain(pytorch::tests());
    tests.map(|test| test.needing(&[Need::Tool("chromium")])).collect()
}

/// Requires that the graph's total and the table's rows are those of `out.totals.json`.
#[track_caller]
fn assert_agrees(page: &mut Page, scratch: &Scratch) {
    let mut totals: Value = serde_json::from_str(&read_text(scratch.join("out.totals.json"))).unwrap();
    assert_eq!(page.total(), totals["run"]["total"]);
    let (rows, functions) = (page.rows(), from_value::<Vec<Function>>(totals["functions"].take()).unwrap());
    assert!(rows.len() >= functions.len().clamp(1, 20), "{rows:#?}");
    for (row, function) in rows.iter().zip(&functions) {
        let figures = (count(&row["Self"]), count(&row["Total"]));
        assert_eq!(figures, (function.own, function.total), "{row:?} against {function:?}");
        // Functions of equal cost may come in any order.
        let is_same = |other: &Function| other.name == row["Function"] && (other.own, other.total) == figures;
        assert!(functions.iter().any(is_same), "{row:?} among {functions:#?}");
    }
}
