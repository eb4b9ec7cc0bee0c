//! The `.totals.json` format, declared apart from the product so that a change to it is noticed.

use std::collections::BTreeMap;

use serde::Deserialize;

/// A whole file.
#[derive(Debug, Deserialize)]
pub struct Totals {
    /// What was recorded.
    pub run: Run,
    /// One row a function, in the file's order.
    pub functions: Vec<Function>,
}

impl Totals {
    /// Reads the JSON, and rejects it if a documented field is missing.
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        match serde_json::from_str(text) {
            Ok(totals) => totals,
            Err(error) => panic!("not a totals file: {error}\n{text:.3000}"),
        }
    }

    /// The row of a function that must be there.
    #[track_caller]
    pub fn function(&self, name: &str) -> &Function {
        match self.functions.iter().find(|row| row.name == name) {
            Some(row) => row,
            None => panic!("no function {name:?} among {:?}", self.names()),
        }
    }

    /// The functions' names, in the file's order.
    pub fn names(&self) -> Vec<&str> {
        self.functions.iter().map(|row| row.name.as_str()).collect()
    }
}

/// The summary of a recording.
#[derive(Debug, Deserialize)]
#[expect(missing_docs, reason = "the fields are the format's documented keys")]
pub struct Run {
    pub event: String,
    pub unit: String,
    pub total: u64,
    pub complete: u64,
    pub truncated: u64,
    pub lost: u64,
    pub duration_seconds: f64,
    pub cpu_seconds: f64,
    pub health: Health,
    pub events: Vec<EventTotal>,
}

/// What all samples of one event add up to.
#[derive(Debug, Deserialize)]
pub struct EventTotal {
    /// In the event's own unit, such as nanoseconds.
    pub total: u64,
}

/// The account of every sample.
#[derive(Debug, Deserialize)]
#[expect(missing_docs, reason = "the fields are the format's documented keys")]
pub struct Health {
    pub expected: Option<u64>,
    pub taken: u64,
    pub complete: u64,
    pub truncated: u64,
    pub lost: u64,
    pub walked_in_kernel: u64,
    pub finished_on_host: u64,
    pub throttled: u64,
    pub events: Vec<EventHealth>,
    pub waits: Option<Waits>,
    pub truncations: Vec<Truncation>,
    pub unnamed: Vec<Unnamed>,
    pub warnings: Vec<String>,
}

/// The account of one event.
#[derive(Debug, Deserialize)]
#[expect(missing_docs, reason = "the fields are the format's documented keys")]
pub struct EventHealth {
    pub name: String,
    pub taken: u64,
    pub running_percent: f64,
    pub scale: f64,
}

/// How many waits there were, walked or not.
#[derive(Debug, Deserialize)]
#[expect(missing_docs, reason = "the fields are the format's documented keys")]
pub struct Waits {
    pub seen: u64,
    pub lost: u64,
}

/// A figure as the leaf, and anywhere in the stack.
#[derive(Debug, Deserialize)]
#[expect(missing_docs, reason = "the fields are the format's documented keys")]
pub struct Pair<T> {
    #[serde(rename = "self")]
    pub own: T,
    pub total: T,
}

/// Why some walks stopped short, and where.
#[derive(Debug, Deserialize)]
#[expect(missing_docs, reason = "the fields are the format's documented keys")]
pub struct Truncation {
    pub reason: String,
    pub module: Option<String>,
    pub samples: u64,
    pub remedy: String,
}

/// Why a module's frames have no names.
#[derive(Debug, Deserialize)]
#[expect(missing_docs, reason = "the fields are the format's documented keys")]
pub struct Unnamed {
    pub module: String,
    pub samples: u64,
    pub reason: String,
    pub remedy: String,
}

/// One function's cost.
#[derive(Debug, Deserialize)]
#[expect(missing_docs, reason = "the fields are the format's documented keys")]
pub struct Function {
    pub name: String,
    pub file: Option<String>,
    pub module: Option<String>,
    #[serde(rename = "self")]
    pub own: u64,
    pub total: u64,
    pub events: BTreeMap<String, Pair<u64>>,
    #[serde(default)]
    pub derived: BTreeMap<String, Pair<Option<f64>>>,
}
