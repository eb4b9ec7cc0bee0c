//! A program's own markers as trace events, on its threads' own ids.

use indexmap::IndexMap;
use sampler_profile::markers::{Marker, Markers, Shape, Subject, Track};
use serde::Serialize;
use serde_json::{Map, Value};

/// Each marker's row, and the rows' names.
pub struct Placed<'a> {
    markers: &'a Markers,
    /// In the order in which they must be written: an outer slice first.
    order: Vec<(&'a Marker, u32)>,
    /// By pid and row.
    pub rows: IndexMap<(u32, u32), String>,
}

#[derive(Serialize)]
pub struct MarkerEvent<'a> {
    ph: &'static str,
    name: &'a str,
    cat: &'a str,
    pid: u32,
    tid: u32,
    ts: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<u64>,
    /// An instant's scope.
    #[serde(skip_serializing_if = "Option::is_none")]
    s: Option<&'static str>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    args: Map<String, Value>,
}

/// In microseconds. Both are rounded down, so what nested still does.
fn ends(marker: &Marker) -> (u64, u64) {
    let length = if let Shape::Slice(length) = marker.shape { length } else { 0 };
    (marker.time_ns / 1000, marker.time_ns.saturating_add(length) / 1000)
}

impl<'a> Placed<'a> {
    /// A task, and a slice that overlaps another without nesting, get a row with an invented id.
    pub fn new(markers: &'a Markers, mut invent: impl FnMut() -> u32) -> Self {
        const MOST_ROWS_FOR_A_TRACK: usize = 64;
        let mut sorted: Vec<_> = markers.list.iter().collect();
        sorted.sort_by_key(|marker| (ends(marker).0, std::cmp::Reverse(ends(marker).1)));
        // By track: each row's id, and the ends of its open slices.
        let mut lanes = vec![Vec::<(u32, Vec<u64>)>::new(); markers.tracks.len()];
        let mut rows = IndexMap::new();
        let mut place = |marker: &Marker| {
            let (Track { pid, tid, is_task, name }, (start, end)) =
                (&markers.tracks[marker.track as usize], ends(marker));
            let lanes = &mut lanes[marker.track as usize];
            let fits = lanes.iter_mut().position(|(_, open)| {
                while open.pop_if(|open_end| *open_end <= start).is_some() {}
                open.last().is_none_or(|&open_end| end <= open_end)
            });
            let index = fits.unwrap_or(lanes.len()).min(MOST_ROWS_FOR_A_TRACK - 1);
            if index == lanes.len() {
                let id = if index == 0 && !is_task { *tid } else { invent() };
                let otherwise = || format!("{} {tid}", if *is_task { "task on thread" } else { "thread" });
                rows.insert((*pid, id), if name.is_empty() { otherwise() } else { name.clone() });
                lanes.push((id, Vec::new()));
            }
            lanes[index].1.push(end);
            lanes[index].0
        };
        let order = sorted.into_iter().map(|marker| (marker, place(marker))).collect();
        Self { markers, order, rows }
    }

    pub fn events(&self) -> impl Iterator<Item = MarkerEvent<'a>> {
        self.order.iter().map(|&(marker, tid)| {
            let Subject { category, name, file, line } = &self.markers.subjects[marker.subject as usize];
            let mut args: Map<_, _> = serde_json::from_str(&marker.arguments).unwrap_or_default();
            let (ts, end) = ends(marker);
            let (ph, dur, s) = match marker.shape {
                Shape::Slice(_) => ("X", Some(end - ts), None),
                Shape::Instant => ("i", None, Some("t")),
                Shape::Counter(value) => {
                    args.insert("value".to_owned(), value.into());
                    ("C", None, None)
                }
            };
            if *line > 0 {
                args.entry("source").or_insert_with(|| format!("{file}:{line}").into());
            }
            let pid = self.markers.tracks[marker.track as usize].pid;
            MarkerEvent { ph, name, cat: category, pid, tid, ts, dur, s, args }
        })
    }
}
