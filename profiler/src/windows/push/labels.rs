//! The `name` of a request: `SERVICE{KEY=VALUE,...}`.
//!
//! Pyroscope's parser knows no quoting, so what would end a value is replaced.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use sampler_formats::text::{excerpt, printable};
use sampler_profile::Tag;

const HOST: &str = "host";
/// The server sets these, and those that start with two underscores.
const RESERVED: [&str; 2] = ["service_name", "pyroscope_spy"];
/// By default the server allows 30 labels, its own among them.
const MOST_TAGS: usize = 20;
const MOST_BYTES: usize = 1024;

pub struct SeriesLabels {
    pub service: String,
    pairs: BTreeMap<String, String>,
}

fn is_of_service(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.-".contains(character)
}

pub fn service_name(text: &str) -> Result<String, &'static str> {
    let fits = (1..=MOST_BYTES).contains(&text.len()) && text.chars().all(is_of_service);
    fits.then(|| text.to_owned()).ok_or("give a name of ASCII letters, digits, `_`, `.` and `-`")
}

pub fn tenant(text: &str) -> Result<String, &'static str> {
    let is_allowed = |character| is_of_service(character) || "!*'()".contains(character);
    let fits = (1..=150).contains(&text.len()) && text.chars().all(is_allowed) && !matches!(text, "." | "..");
    fits.then(|| text.to_owned()).ok_or("give up to 150 ASCII letters, digits and any of !-_.*'()")
}

/// As the name of a label or of a sample type.
pub(super) fn identifier(text: &str) -> String {
    let name = text.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    if name.starts_with(|first: char| first.is_ascii_digit()) { format!("_{name}") } else { name }
}

fn value(text: &str) -> String {
    printable(text.trim()).replace([',', '{', '}'], "_")
}

impl SeriesLabels {
    /// A tag takes the place of any other label with its key.
    pub fn new(service: &str, host: &str, tags: &[Tag]) -> Result<Self> {
        ensure!(tags.len() <= MOST_TAGS, "--push takes at most {MOST_TAGS} tags; give fewer");
        let mut pairs = BTreeMap::new();
        for tag in tags {
            let (key, shown) = (identifier(&tag.key), excerpt(&tag.key));
            let text = tag.value.as_deref().map_or("true".to_owned(), value);
            let is_reserved = key.starts_with("__") || RESERVED.contains(&key.as_str());
            ensure!(
                !is_reserved,
                "--tag {shown}: Pyroscope keeps that label for itself; choose another key, or use --service"
            );
            ensure!(
                key.len().max(text.len()) <= MOST_BYTES,
                "--tag {shown}: a label is at most {MOST_BYTES} bytes; shorten it"
            );
            let earlier = pairs.insert(key.clone(), text.clone());
            ensure!(
                earlier.is_none_or(|earlier| earlier == text),
                "--tag {shown}: the label {key} would have two values; give one"
            );
        }
        pairs.entry(HOST.to_owned()).or_insert_with(|| value(host));
        pairs.retain(|_, value| !value.is_empty());
        let service = service.replace(|character| !is_of_service(character), "_");
        Ok(Self { service: if service.is_empty() { "unnamed".to_owned() } else { service }, pairs })
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.pairs.contains_key(key)
    }

    pub(super) fn name_with(&self, more: &[(&str, &str)]) -> String {
        let pairs = self.pairs.iter().map(|(key, value)| format!("{key}={value}"));
        let pairs: Vec<_> = pairs.chain(more.iter().map(|(key, text)| format!("{key}={}", value(text)))).collect();
        format!("{}{{{}}}", self.service, pairs.join(","))
    }
}
