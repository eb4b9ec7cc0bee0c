//! The rows of the live table, made from one profile.

use rustc_hash::FxHashMap;

use crate::format::text::printable;
use crate::profile::totals::{callers, percent, totals};
use crate::profile::view::{Frame, View};
use crate::profile::{Function, Language};

pub struct Row {
    /// Indexes change from one profile to the next, so this is what a row is known by.
    pub function: Function,
    index: u32,
    pub label: String,
    pub module: String,
    pub own_percent: f64,
    pub total_percent: f64,
    /// Its self share of what is new since the profile before.
    pub recent_percent: f64,
}

impl Row {
    pub fn language(&self) -> Language {
        self.function.language
    }
}

pub fn rows(view: &View<'_>, earlier: Option<&View<'_>>) -> Vec<Row> {
    let before: FxHashMap<_, _> = earlier
        .iter()
        .flat_map(|view| totals(view).into_iter().map(|row| (view.function(row.function), row.own)))
        .collect();
    let whole = view.total();
    let new = whole.saturating_sub(earlier.map_or(0, View::total));
    let row = |index, own: u64, total| {
        let function = view.function(index);
        Row {
            function: function.clone(),
            index,
            label: printable(&view.label(Frame { function: index, detail: 0 })).into_owned(),
            module: printable(function.module_name()).into_owned(),
            own_percent: percent(own, whole),
            total_percent: percent(total, whole),
            recent_percent: percent(own.saturating_sub(before.get(function).copied().unwrap_or(0)), new).min(100.0),
        }
    };
    totals(view).into_iter().map(|total| row(total.function, total.own, total.total)).collect()
}

/// Each caller's label, with its share of the whole.
pub fn callers_of(view: &View<'_>, row: &Row) -> Vec<(String, f64)> {
    let (whole, label) = (view.total(), |function| printable(&view.label(Frame { function, detail: 0 })).into_owned());
    callers(view, row.index).into_iter().map(|(caller, value)| (label(caller), percent(value, whole))).collect()
}
