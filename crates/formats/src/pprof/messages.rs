//! The fields of pprof's `profile.proto` that are used, and our extension.
//!
//! An `i64` that stands for text is an index into `Profile::strings`.

use sampler_profile::health::Health;
use sampler_profile::{CallGraph, Event, Run};
use serde::{Deserialize, Serialize};

#[derive(prost::Message)]
pub struct Profile {
    #[prost(message, repeated, tag = "1")]
    pub sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    pub mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub functions: Vec<Function>,
    /// Bytes, because other programs write names that are not UTF-8.
    #[prost(bytes = "vec", repeated, tag = "6")]
    pub strings: Vec<Vec<u8>>,
    #[prost(int64, tag = "9")]
    pub time_nanos: i64,
    #[prost(int64, tag = "10")]
    pub duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    pub period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    pub period: i64,
    #[prost(int64, repeated, tag = "13")]
    pub comments: Vec<i64>,
    #[prost(int64, tag = "14")]
    pub default_sample_type: i64,
    /// An [`Extension`], or in a later version anything that starts like a [`Header`].
    #[prost(bytes = "vec", optional, tag = "9001")]
    pub extension: Option<Vec<u8>>,
}

#[derive(Clone, Copy, prost::Message)]
pub struct ValueType {
    #[prost(int64, tag = "1")]
    pub name: i64,
    #[prost(int64, tag = "2")]
    pub unit: i64,
}

#[derive(prost::Message)]
pub struct Sample {
    /// Leaf first.
    #[prost(uint64, repeated, tag = "1")]
    pub locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    pub values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    pub labels: Vec<Label>,
}

#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Label {
    #[prost(int64, tag = "1")]
    pub key: i64,
    #[prost(int64, tag = "2")]
    pub text: i64,
    #[prost(int64, tag = "3")]
    pub number: i64,
    #[prost(int64, tag = "4")]
    pub unit: i64,
}

#[derive(prost::Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub start: u64,
    #[prost(uint64, tag = "3")]
    pub limit: u64,
    #[prost(uint64, tag = "4")]
    pub file_offset: u64,
    #[prost(int64, tag = "5")]
    pub path: i64,
    #[prost(int64, tag = "6")]
    pub build_id: i64,
    #[prost(bool, tag = "7")]
    pub has_functions: bool,
    #[prost(bool, tag = "8")]
    pub has_files: bool,
    #[prost(bool, tag = "9")]
    pub has_lines: bool,
    #[prost(bool, tag = "10")]
    pub has_inlined_frames: bool,
}

#[derive(prost::Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub mapping: u64,
    #[prost(uint64, tag = "3")]
    pub address: u64,
    /// Innermost first.
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<Line>,
}

#[derive(prost::Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function: u64,
    #[prost(int64, tag = "2")]
    pub number: i64,
}

#[derive(prost::Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(int64, tag = "2")]
    pub name: i64,
    #[prost(int64, tag = "3")]
    pub system_name: i64,
    #[prost(int64, tag = "4")]
    pub file: i64,
}

/// What every version's extension starts with.
#[derive(prost::Message)]
pub struct Header {
    #[prost(uint32, tag = "1")]
    pub version: u32,
    #[prost(string, tag = "2")]
    pub writer: String,
}

#[derive(prost::Message)]
pub struct Extension {
    #[prost(uint32, tag = "1")]
    pub version: u32,
    #[prost(string, tag = "2")]
    pub writer: String,
    /// [`Facts`], as JSON.
    #[prost(string, tag = "3")]
    pub facts: String,
    /// For each function, its module and its flags.
    #[prost(int64, repeated, tag = "4")]
    pub function_modules: Vec<i64>,
    #[prost(bytes = "vec", tag = "5")]
    pub function_flags: Vec<u8>,
    /// For each function, its module's build id. Empty in early recordings, whose facts give one for each path.
    #[prost(int64, repeated, tag = "14")]
    pub function_build_ids: Vec<i64>,
    #[prost(bytes = "vec", tag = "6")]
    pub sample_flags: Vec<u8>,
    /// For each timed sample: the time since the one before, its sample, its event and its weight.
    #[prost(uint64, repeated, tag = "7")]
    pub timed_delays_ns: Vec<u64>,
    #[prost(uint32, repeated, tag = "8")]
    pub timed_sample_indexes: Vec<u32>,
    #[prost(uint32, repeated, tag = "9")]
    pub timed_events: Vec<u32>,
    #[prost(uint64, repeated, tag = "10")]
    pub timed_weights: Vec<u64>,
    #[prost(bool, tag = "11")]
    pub timeline_overflowed: bool,
    /// [`Markers`](sampler_profile::markers::Markers) as JSON, or empty.
    #[prost(string, tag = "12")]
    pub markers: String,
    #[prost(uint64, tag = "13")]
    pub timeline_whole_until_ns: u64,
    #[prost(fixed64, repeated, tag = "15")]
    pub made_from: Vec<u64>,
}

/// The names of these fields, and of those within them, are part of the format.
#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub run: Run,
    pub health: Option<Health>,
    pub events: Vec<Column>,
    /// Its functions are indexes into the file's list of them.
    pub call_graph: Option<CallGraph>,
}

/// An event, and the indexes of its values in each sample.
#[derive(Serialize, Deserialize)]
pub struct Column {
    #[serde(flatten)]
    pub event: Event,
    pub samples_at: Option<usize>,
    pub weight_at: usize,
}
