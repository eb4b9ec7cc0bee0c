//! The HTML report, written by the real binary and worked in headless Chromium.

mod browser;
mod converted;
mod page;
mod recorded;

use sampler_tests::{Need, Test, Totals};

use page::{Page, count};

pub fn tests() -> Vec<Test> {
    let tests = converted::tests().into_iter().chain(recorded::tests());
    tests.map(|test| test.needing(&[Need::Tool("chromium")])).collect()
}

/// Requires that the graph's total and the table's rows are those of `.totals.json`.
#[track_caller]
fn assert_agrees(page: &mut Page, totals: &Totals) {
    assert_eq!(page.total(), totals.run.total);
    let rows = page.rows();
    assert!(rows.len() >= totals.functions.len().min(20), "{rows:#?}");
    for (row, function) in rows.iter().zip(&totals.functions) {
        let figures = (count(&row["Self"]), count(&row["Total"]));
        assert_eq!(figures, (function.own, function.total), "{row:?} against {function:?}");
        let is_same = |other: &sampler_tests::Function| other.name == row["Function"] && (other.own, other.total) == figures;
        assert!(totals.functions.iter().any(is_same), "{row:?} among {:#?}", totals.functions);
    }
}
