//! Writes one sampled profile for each thread.

use std::io::{self, Write};

use sampler_profile::view::View;
use serde::Serialize;

use crate::caption;
use crate::display_names::{Kind, clipped};
use crate::tracks::{Track, Tracks};

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";
const UNITS: [&str; 5] = ["nanoseconds", "microseconds", "milliseconds", "seconds", "bytes"];
/// Every sample spells out its stack. More frames than this would not fit in a browser's longest string.
const MOST_FRAMES: usize = 100_000_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    #[serde(rename = "$schema")]
    schema: &'a str,
    exporter: &'a str,
    name: String,
    active_profile_index: usize,
    shared: Shared<'a>,
    profiles: Vec<Sampled<'a>>,
}

#[derive(Serialize)]
struct Shared<'a> {
    frames: Vec<Frame<'a>>,
}

#[derive(Serialize)]
struct Frame<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "sampled", rename_all = "camelCase")]
struct Sampled<'a> {
    name: String,
    unit: &'a str,
    start_value: u64,
    end_value: u64,
    samples: Vec<&'a [u32]>,
    weights: Vec<u64>,
}

pub fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    let all = Tracks::new(view);
    let fits = |tracks: &Vec<Track<'_>>| {
        tracks.iter().flat_map(Track::shown).map(|(path, _)| path.len()).sum::<usize>() <= MOST_FRAMES
    };
    let timed = if view.profile.timeline.overflowed { None } else { all.in_order_of_time().filter(fits) };
    let remark = match (&view.profile.call_graph, &timed) {
        (Some(_), _) => ", estimated from a call graph",
        (None, None) => ", added up",
        (None, Some(_)) => "",
    };
    let tracks = timed.or_else(|| Some(all.added_up()).filter(fits)).ok_or_else(|| {
        io::Error::other(format!("speedscope cannot open over {MOST_FRAMES} frames; choose fewer with --focus"))
    })?;

    let unit = UNITS.into_iter().find(|&unit| unit == view.event.unit).unwrap_or("none");
    let measure = format!("{}{remark}", clipped(&view.event.name));
    let sampled = |name: String, (samples, weights), end_value| Sampled {
        name: format!("{name}: {measure}"),
        unit,
        start_value: 0,
        end_value,
        samples,
        weights,
    };
    let mut profiles: Vec<_> =
        tracks.iter().map(|track| sampled(title(track), track.shown().unzip(), track.total())).collect();
    // speedscope shows nothing at all, not even a message, for a file with no profile.
    if profiles.is_empty() {
        profiles.push(sampled("no samples".to_owned(), (Vec::new(), Vec::new()), 0));
    }
    let heaviest = profiles.iter().enumerate().rev().max_by_key(|(_, profile)| profile.end_value);
    let document = Document {
        schema: SCHEMA,
        exporter: concat!("sampler@", env!("CARGO_PKG_VERSION")),
        name: caption::subject(view.profile),
        active_profile_index: heaviest.map_or(0, |(index, _)| index),
        shared: Shared { frames: frames(view, &all) },
        profiles,
    };
    serde_json::to_writer(&mut *out, &document)?;
    writeln!(out)
}

fn title(track: &Track<'_>) -> String {
    let (process, thread) = (track.process_name(), track.thread_name());
    let names = if process == thread { process } else { format!("{process} / {thread}") };
    if track.thread.tid == 0 { names } else { format!("{names} (tid {})", track.thread.tid) }
}

fn frames<'a>(view: &View<'_>, tracks: &'a Tracks<'_>) -> Vec<Frame<'a>> {
    let described = tracks.display_names.iter().zip(0..).map(|(display_name, index)| {
        let frame = tracks.frames.get(&index);
        let file = frame.map(|frame| &view.function(frame.function).file).filter(|file| !file.is_empty());
        let has_line = view.options.lines && display_name.kind != Kind::Kernel;
        Frame {
            name: &display_name.text,
            file: file.map(|file| clipped(file)),
            line: frame.map(|frame| frame.detail).filter(|&line| has_line && line != 0),
        }
    });
    described.collect()
}
