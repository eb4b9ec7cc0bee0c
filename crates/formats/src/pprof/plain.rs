//! A view as pprof files for a server: one event, frames as they are shown, no ids and no extension.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexMap;
use prost::Message;
use rustc_hash::FxBuildHasher;
use sampler_profile::AggregatedSample;
use sampler_profile::intern::{Interner, intern};
use sampler_profile::view::View;

use super::messages::{self, Function, Label, Line, Location, Mapping, Sample, ValueType};
use crate::display_names::{DisplayNames, FrameNames, Kind, NO_FRAMES, TRUNCATED};

/// What a location and its function, or a sample, take at most beside their text and frames.
const OVERHEAD_BYTES: usize = 32;
const BYTES_FOR_A_FRAME: usize = 3;
const BYTES_FOR_A_LABEL: usize = 10;

pub struct Plain<'a, 'l> {
    pub sample_type: &'a str,
    pub unit: &'a str,
    /// What the weights are multiplied by.
    pub scale: f64,
    /// The date to give the files, since 1970.
    pub time_ns: i64,
    /// The only labels that samples get.
    pub labels_of: &'a dyn Fn(&AggregatedSample) -> Vec<(&'l str, &'l str)>,
    /// A view with more is spread over several files. The bytes are those before compression.
    pub most_samples: usize,
    pub most_bytes: usize,
}

/// Labels, and frames from the leaf on.
type Row<'a> = (Vec<(&'a str, &'a str)>, Vec<u32>);

#[derive(Default)]
struct Part<'a> {
    frames: Interner<u32>,
    rows: Vec<(Row<'a>, u64)>,
    bytes: usize,
}

impl<'a> Plain<'_, 'a> {
    /// A view with no samples gives no file.
    pub fn files(&self, view: &View<'_>) -> Vec<Vec<u8>> {
        let mut display_names = DisplayNames::default();
        let (rows, period) = self.rows(view, &mut display_names);
        let mut parts: Vec<Part<'_>> = Vec::new();
        for ((labels, mut frames), weight) in rows {
            if parts.last().is_none_or(|part| part.rows.len() >= self.most_samples || part.bytes >= self.most_bytes) {
                parts.push(Part::default());
            }
            let Some(part) = parts.last_mut() else { continue };
            for frame in &mut frames {
                let (index, is_new) = part.frames.insert_full(*frame);
                part.bytes +=
                    BYTES_FOR_A_FRAME + if is_new { OVERHEAD_BYTES + display_names.get(*frame).text.len() } else { 0 };
                *frame = index as u32;
            }
            part.bytes += OVERHEAD_BYTES + BYTES_FOR_A_LABEL * labels.len();
            part.rows.push(((labels, frames), weight));
        }
        let run = &view.profile.run;
        let encode = |(part, index): (Part<'_>, i64)| {
            let file = messages::Profile {
                // A server may take two files of one series and millisecond for copies.
                time_nanos: self.time_ns + index * 1_000_000,
                duration_nanos: (run.sampled_seconds() * 1e9) as i64,
                period,
                ..self.message(part, &display_names)
            };
            let mut packer = GzEncoder::new(Vec::new(), Compression::default());
            packer.write_all(&file.encode_to_vec()).and_then(|()| packer.finish()).expect("a Vec takes every write")
        };
        parts.into_iter().zip(0..).map(encode).collect()
    }

    /// Also gives the mean value of a sample.
    fn rows(&self, view: &View<'_>, display_names: &mut DisplayNames) -> (IndexMap<Row<'a>, u64, FxBuildHasher>, i64) {
        let (mut frame_names, mut rows, mut samples) = (FrameNames::new(view), IndexMap::<_, u64, _>::default(), 0);
        for aggregate in
            view.profile.aggregates.iter().filter(|aggregate| view.is_of_event(aggregate) && aggregate.weight > 0)
        {
            let Some(shown) = view.frames_of(aggregate) else { continue };
            let thread = &view.profile.threads[aggregate.thread as usize];
            let mut frames: Vec<_> =
                shown.iter().rev().map(|&frame| frame_names.index_of(frame, display_names)).collect();
            if view.is_truncated(aggregate) {
                frames.insert(shown.len() - view.label_frames(shown), display_names.add(TRUNCATED, Kind::Group));
            }
            if shown.is_empty() {
                frames.insert(0, display_names.add(NO_FRAMES, Kind::Group));
            }
            let above = [(view.options.threads, &thread.name), (true, &thread.process_name)];
            let above = above.into_iter().filter(|(applies, text)| *applies && !text.is_empty());
            frames.extend(above.map(|(_, text)| display_names.add(text, Kind::Group)));
            *rows.entry(((self.labels_of)(aggregate), frames)).or_default() += aggregate.weight;
            samples += aggregate.samples;
        }
        let period = self.scaled(rows.values().sum::<u64>() / samples.max(1)).max(1);
        (rows, period)
    }

    fn scaled(&self, weight: u64) -> i64 {
        (weight as f64 * self.scale).round() as i64
    }

    fn message(&self, part: Part<'_>, display_names: &DisplayNames) -> messages::Profile {
        let mut strings = Interner::from_iter([String::new()]);
        let mut text = |text: &str| i64::from(intern(&mut strings, text));
        let kind = ValueType { name: text(self.sample_type), unit: text(self.unit) };
        let mut file = messages::Profile {
            sample_types: vec![kind],
            period_type: Some(kind),
            mappings: vec![Mapping { id: 1, has_functions: true, ..Mapping::default() }],
            ..messages::Profile::default()
        };
        for (&frame, id) in part.frames.iter().zip(1..) {
            file.functions.push(Function { id, name: text(&display_names.get(frame).text), system_name: 0, file: 0 });
            file.locations.push(Location { id, mapping: 1, address: 0, lines: vec![Line { function: id, number: 0 }] });
        }
        for ((labels, frames), weight) in part.rows {
            let labels =
                labels.into_iter().map(|(key, value)| Label { key: text(key), text: text(value), ..Label::default() });
            file.samples.push(Sample {
                locations: frames.into_iter().map(|frame| u64::from(frame) + 1).collect(),
                values: vec![self.scaled(weight)],
                labels: labels.collect(),
            });
        }
        messages::Profile { strings: strings.into_iter().map(String::into_bytes).collect(), ..file }
    }
}
