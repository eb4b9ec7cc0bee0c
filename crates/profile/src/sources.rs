//! Which text a profile's line numbers belong to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The text of a larger file is never shown.
pub const LARGEST_SOURCE_BYTES: u64 = 8 << 20;

/// By path, the checksum of each source file that could be read when the profile was recorded.
/// `None` for one that may not have held the text that the code was made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources(BTreeMap<String, Option<u32>>);

impl Sources {
    pub fn checksum(text: &[u8]) -> u32 {
        crc32fast::hash(text)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// No one text is right for a path that has held two.
    pub fn add(&mut self, path: &str, checksum: Option<u32>) {
        self.0.entry(path.to_owned()).or_insert(checksum).take_if(|known| Some(*known) != checksum);
    }

    pub fn merged<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        let mut merged = Self::default();
        all.flat_map(|sources| &sources.0).for_each(|(path, checksum)| merged.add(path, *checksum));
        merged
    }

    pub fn has_checksum(&self, path: &str) -> bool {
        matches!(self.0.get(path), Some(Some(_)))
    }

    /// Gives the reason if the line numbers of `path` are known not to belong to `text`.
    pub fn verify(&self, path: &str, text: &[u8]) -> Result<(), &'static str> {
        match self.0.get(path) {
            Some(None) => Err("the code that ran may not have come from this text"),
            Some(Some(checksum)) if *checksum != Self::checksum(text) => Err("it has changed since the recording"),
            _ => Ok(()),
        }
    }
}
