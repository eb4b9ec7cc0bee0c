//! What the readers of JSON share.

use anyhow::{Result, anyhow};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// Whether it is an object with these keys. If it is damaged, their names anywhere in it will do.
pub fn has_keys(text: &[u8], keys: &[&str]) -> bool {
    let is_mentioned = |key: &&str| memchr::memmem::find(text, format!("\"{key}\"").as_bytes()).is_some();
    let has_all = |object: FxHashMap<String, IgnoredAny>| keys.iter().all(|key| object.contains_key(*key));
    text.trim_ascii_start().starts_with(b"{")
        && keys.iter().all(is_mentioned)
        && serde_json::from_slice(text).map_or(true, has_all)
}

/// `what` completes "this ...".
pub fn parse<'a, T: Deserialize<'a>>(text: &'a [u8], what: &str) -> Result<T> {
    serde_json::from_slice(text).map_err(|error| anyhow!("this {what} is cut off or damaged ({error}); save it again"))
}
