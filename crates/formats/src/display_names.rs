//! The names by which frames are shown. Each distinct one gets an index, so that stacks compare as lists of integers.

use rustc_hash::FxHashMap;
use sampler_profile::Language;
use sampler_profile::intern::{Interner, ranks};
use sampler_profile::view::{Frame, View};

use super::text::printable;

/// Pictures and traces repeat a name wherever its frame appears.
const LONGEST_NAME_CHARS: usize = 1000;
const UNSEEN: u32 = u32::MAX;

pub const TRUNCATED: &str = "[truncated]";
/// Viewers take an empty stack for idleness, and would leave it out of their totals.
pub const NO_FRAMES: &str = "[no frames shown]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Python,
    Native,
    Kernel,
    /// Code with no name, or a mark in the place of frames.
    Unknown,
    /// A process, a thread, or a label's value.
    Group,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DisplayName {
    /// Printable, and on one line.
    pub text: String,
    pub kind: Kind,
}

#[derive(Default)]
pub struct DisplayNames(Interner<DisplayName>);

impl DisplayNames {
    pub fn add(&mut self, text: &str, kind: Kind) -> u32 {
        self.0.insert_full(DisplayName { text: clipped(text), kind }).0 as u32
    }

    pub fn get(&self, display_name: u32) -> &DisplayName {
        &self.0[display_name as usize]
    }

    /// By name, its index in the order of their text.
    pub fn ranks(&self) -> Vec<u32> {
        ranks(&self.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = &DisplayName> {
        self.0.iter()
    }
}

/// Printable, and of a bounded length.
pub fn clipped(text: &str) -> String {
    match text.char_indices().nth(LONGEST_NAME_CHARS) {
        Some((end, _)) => format!("{}…", printable(&text[..end])),
        None => printable(text).into_owned(),
    }
}

/// Remembers the name of each frame of one view. Several views may share one [`DisplayNames`].
pub struct FrameNames<'a> {
    view: &'a View<'a>,
    /// By function, which spares most frames a hash.
    plain: Vec<u32>,
    detailed: FxHashMap<Frame, u32>,
}

impl<'a> FrameNames<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        Self { view, plain: vec![UNSEEN; view.profile.functions.len()], detailed: FxHashMap::default() }
    }

    /// Each name that was given, with its function.
    pub fn functions(&self) -> impl Iterator<Item = (u32, u32)> {
        let plain = self.plain.iter().copied().zip(0..).filter(|&(name, _)| name != UNSEEN);
        plain.chain(self.detailed.iter().map(|(frame, &name)| (name, frame.function)))
    }

    pub fn index_of(&mut self, frame: Frame, display_names: &mut DisplayNames) -> u32 {
        let known = match frame.detail {
            0 => &mut self.plain[frame.function as usize],
            _ => self.detailed.entry(frame).or_insert(UNSEEN),
        };
        if *known == UNSEEN {
            let function = self.view.function(frame.function);
            let kind = match function.language {
                Language::Python => Kind::Python,
                Language::Kernel => Kind::Kernel,
                Language::Label => Kind::Group,
                Language::Native if function.name.starts_with('[') && function.name.ends_with(']') => Kind::Unknown,
                Language::Native => Kind::Native,
            };
            *known = display_names.add(&self.view.display_name(frame), kind);
        }
        *known
    }
}
