//! One record of a batch, which is a JSON array of them on one line.
//!
//! A record is `[kind, tid, task, time_ns, name, arguments, extra]`, and may end before `name`.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
pub struct Record {
    pub kind: Kind,
    pub tid: u32,
    /// 0 outside a task.
    pub task: u64,
    /// On `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    /// For a traced function, its name, file and first line, with NUL between them.
    #[serde(default)]
    pub name: Option<String>,
    #[serde(default)]
    pub arguments: Option<Map<String, Value>>,
    #[serde(default)]
    pub extra: Value,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Kind {
    #[serde(rename = "+")]
    RegionBegins,
    #[serde(rename = "-")]
    RegionEnds,
    #[serde(rename = "(")]
    ThreadLeftOut,
    #[serde(rename = ")")]
    ThreadTakenIn,
    /// In a task, `extra` names the function that opened it.
    #[serde(rename = "B")]
    SpanBegins,
    #[serde(rename = "E")]
    SpanEnds,
    #[serde(rename = "C")]
    Call,
    /// Of a generator or coroutine: time, but no new call.
    #[serde(rename = "c")]
    Resumption,
    #[serde(rename = "R")]
    Return,
    /// `extra` is its category and its length.
    #[serde(rename = "X")]
    Slice,
    /// `extra` may be its category.
    #[serde(rename = "I")]
    Instant,
    /// `extra` is its value.
    #[serde(rename = "V")]
    Counter,
    #[serde(rename = "N")]
    TrackName,
}

pub fn parse_batch(line: &[u8]) -> serde_json::Result<Vec<Record>> {
    serde_json::from_slice(line).or_else(|_| serde_json::from_slice(&without_lone_surrogates(line)))
}

/// Python has these for the bytes of a file's name that are not UTF-8.
fn without_lone_surrogates(line: &[u8]) -> Vec<u8> {
    static ESCAPES: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?-u)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)").ok());
    let replace = |found: &Captures<'_>| if found.get(1).is_some() { br"\ufffd".to_vec() } else { found[0].to_vec() };
    ESCAPES.as_ref().map_or(line.into(), |escapes| escapes.replace_all(line, replace).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_surrogate_is_replaced() {
        let batch = parse_batch(br#"[["+",1,0,5],["B",1,0,6,"\udcff \ud83d\ude00 \\udcff"]]"#).unwrap();
        assert_eq!(batch[1].name.as_deref(), Some("\u{fffd} \u{1f600} \\udcff"));
    }
}
