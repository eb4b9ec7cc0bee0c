//! The rows of the live table, made from one profile.

use rustc_hash::FxHashMap;
use sampler_formats::text::printable;
use sampler_profile::entries::{Entry, Grain};
use sampler_profile::totals::{Total, callers, percent, top_totals};
use sampler_profile::view::{Frame, View};
use sampler_profile::{Function, Language};

/// Indexes change from one profile to the next, so this is what a row is known by.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    function: Function,
    detail: u64,
    thread: Option<String>,
}

impl Key {
    fn of(view: &View<'_>, Entry { frame, thread }: Entry<'_>) -> Self {
        Self {
            function: view.function(frame.function).clone(),
            detail: frame.detail,
            thread: thread.map(str::to_owned),
        }
    }
}

pub struct Row {
    pub key: Key,
    index: u32,
    pub display_name: String,
    pub module: String,
    pub own_percent: f64,
    pub total_percent: f64,
    /// Its self share of what is new since the profile before.
    pub recent_percent: f64,
}

impl Row {
    pub fn language(&self) -> Language {
        self.key.function.language
    }
}

pub fn rows(view: &View<'_>, earlier: Option<&View<'_>>) -> Vec<Row> {
    let before: FxHashMap<_, _> = earlier
        .iter()
        .flat_map(|view| top_totals(view, Grain::Parts).into_iter().map(|row| (Key::of(view, row.entry), row.own)))
        .collect();
    let whole = view.total();
    let new = whole.saturating_sub(earlier.map_or(0, View::total));
    let row = |Total { entry, own, total }| {
        let (key, index, display_name) = (Key::of(view, entry), entry.frame.function, view.display_name(entry.frame));
        let display_name =
            entry.thread.map_or_else(|| display_name.to_string(), |thread| format!("{thread}: {display_name}"));
        Row {
            index,
            display_name: printable(&display_name).into_owned(),
            module: printable(&view.module_display_name(index)).into_owned(),
            own_percent: percent(own, whole),
            total_percent: percent(total, whole),
            recent_percent: percent(own.saturating_sub(before.get(&key).copied().unwrap_or(0)), new).min(100.0),
            key,
        }
    };
    top_totals(view, Grain::Parts).into_iter().map(row).collect()
}

/// Each caller's name, with its share of the whole.
pub fn callers_of(view: &View<'_>, row: &Row) -> Vec<(String, f64)> {
    let (whole, display_name) =
        (view.total(), |function| printable(&view.display_name(Frame { function, detail: 0 })).into_owned());
    callers(view, row.index).into_iter().map(|(caller, value)| (display_name(caller), percent(value, whole))).collect()
}
