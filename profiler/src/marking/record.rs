//! One record of a batch, which is a JSON array of them on one line.
//!
//! A record is `[kind, tid, task, time_ns, name, arguments, extra]`, and may end before `name`.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Map, Value};

pub type Arguments = Option<Box<Map<String, Value>>>;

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
    pub arguments: Arguments,
    #[serde(default)]
    pub extra: Value,
    /// Only for [`Kind::Packed`].
    #[serde(default)]
    pub events: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Kind {
    /// `extra` is the number of entries that it counts as, if not 1.
    #[serde(rename = "+")]
    RegionBegins,
    #[serde(rename = "-")]
    RegionEnds,
    #[serde(rename = "(")]
    ThreadLeftOut,
    #[serde(rename = ")")]
    ThreadTakenIn,
    /// In a task, `extra` is its id, and the function and the line that opened it.
    #[serde(rename = "B")]
    SpanBegins,
    /// In a task, `extra` is its id.
    #[serde(rename = "E")]
    SpanEnds,
    /// Another task has its turn on the thread, or none. `extra` is the ids of the spans that it is
    /// in, and then those of them that label only the samples with their opener on the stack. A task that
    /// resumes adds for how long it has been ready, and the number of its `AwaitChain`.
    #[serde(rename = "S")]
    Switch,
    /// Says that all earlier records have been sent.
    #[serde(rename = "T")]
    Tick,
    #[serde(rename = "C")]
    Call,
    /// Of a generator or coroutine: time, but no new call. `extra` may be the key of a `Suspension`.
    #[serde(rename = "c")]
    Resumption,
    #[serde(rename = "R")]
    Return,
    /// Calls, resumptions and returns, as `crates/tracer` packs them. `extra` is a list of names, and `events` follows
    /// it. An event is two numbers: four times its name's index plus 0, 1 or 2 for those kinds, and the time since the
    /// event before. See [`packed_numbers`].
    #[serde(rename = "P")]
    Packed,
    /// Ends all open calls of the process.
    #[serde(rename = "Z")]
    TracingEnds,
    /// The end of a coroutine's step at an await. `extra` is a key for the coroutine, and its task's `tid` and `task`.
    #[serde(rename = "A")]
    Suspension,
    /// `extra` is a number for it, and its frames from the root: each a name, a file and a line.
    #[serde(rename = "W")]
    AwaitChain,
    /// `extra` is the number of an `AwaitChain`, and the keys of the `Suspension`s that await in it.
    #[serde(rename = "w")]
    Awaiting,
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

impl Kind {
    /// Whether it can change which samples count, or their spans. The package bounds how it holds these back.
    pub fn is_change(self) -> bool {
        use Kind::{RegionBegins, RegionEnds, SpanBegins, SpanEnds, Switch, ThreadLeftOut, ThreadTakenIn, Tick};
        matches!(
            self,
            RegionBegins | RegionEnds | ThreadLeftOut | ThreadTakenIn | SpanBegins | SpanEnds | Switch | Tick
        )
    }
}

/// Reads numbers in base 32, each from its lowest digit. A number's last digit counts from `#` and the others from
/// `]`, so JSON escapes none. Decimal numbers took a quarter of the recorder's time for a call.
pub fn packed_numbers(text: &str) -> impl Iterator<Item = u64> {
    let mut digits = text.bytes();
    std::iter::from_fn(move || {
        let (mut number, mut place) = (0u64, 1u64);
        loop {
            let digit = digits.next()?;
            let is_last = digit < b']';
            let value = digit.wrapping_sub(if is_last { b'#' } else { b']' });
            (number, place) = (number.wrapping_add(place.wrapping_mul(value.into())), place.wrapping_mul(32));
            if is_last {
                return Some(number);
            }
        }
    })
}

pub fn parse_batch(line: &[u8]) -> serde_json::Result<Vec<Record>> {
    serde_json::from_slice(line).or_else(|_| serde_json::from_slice(&without_lone_surrogates(line)))
}

/// Python uses lone surrogates for the bytes of a file's name that are not UTF-8.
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
